import sys

import torch_npu  # noqa: F401  It installs the device.

from foothill.npu.npugraph_ex import CompilerConfig, get_npu_backend, register_replacement, scope

__all__ = ["CompilerConfig", "get_npu_backend", "register_replacement", "scope"]

sys.modules[f"{__name__}.scope"] = scope
