import torch_npu  # noqa: F401  It installs the device.

from foothill.compiler.torchair import (
    CompilerConfig,
    get_npu_backend,
    register_fx_node_ge_converter,
    register_replacement,
)
from torchair import ge

__all__ = [
    "CompilerConfig",
    "ge",
    "get_npu_backend",
    "register_fx_node_ge_converter",
    "register_replacement",
]
