"""The vendor's package for graph mode, which is also the top-level `npugraph_ex`."""

from foothill.npu.npugraph_ex import scope
from foothill.npu.npugraph_ex.backend import CompilerConfig, get_npu_backend, register_replacement

__all__ = ["CompilerConfig", "get_npu_backend", "register_replacement", "scope"]
