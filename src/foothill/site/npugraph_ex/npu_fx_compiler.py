from foothill.npu.npugraph_ex.backend import _CompiledFxGraph, _NpuFxCompiler, get_npu_backend

__all__ = ["_CompiledFxGraph", "_NpuFxCompiler", "get_npu_backend"]
