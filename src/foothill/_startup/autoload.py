"""The `torch.backends` entry point, which `import torch` calls in every process."""

import importlib

from foothill._startup import activation


def autoload() -> None:
    """Registers the device if the environment asks for it, and otherwise does nothing."""
    if activation.is_active():
        activation.expose_torch_npu()
        # If `torch_npu` is what imports torch, this returns at once and that import installs.
        importlib.import_module("torch_npu")
