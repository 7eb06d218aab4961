import torch_npu  # noqa: F401  It installs the device.

from foothill.compiler.torchair import CompilerConfig, get_npu_backend, register_replacement

__all__ = ["CompilerConfig", "get_npu_backend", "register_replacement"]
