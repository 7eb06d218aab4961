"""The vendor's package for graph mode. Foothill has its `scope` module."""

from foothill.npu.npugraph_ex import scope

__all__ = ["scope"]
