from foothill.npu.npugraph_ex import scope

__all__ = ["scope"]
