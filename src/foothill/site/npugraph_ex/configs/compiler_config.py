from foothill.npu.npugraph_ex.backend import CompilerConfig, _process_kwargs_options

__all__ = ["CompilerConfig", "_process_kwargs_options"]
