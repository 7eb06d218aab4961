"""The vendor's ops, by the names that `torch_npu` gives them.

Each name and its docstring come from a definition in csrc/vendor_ops.
"""

from __future__ import annotations

import torch

from foothill.ops import _wrappers, definitions
from foothill.ops._dtypes import DTYPES as DTYPES
from foothill.ops._wrappers import Format as Format


def _functions() -> dict[str, object]:
    """Each op's packet in `torch.ops.npu`, or its wrapper if it has one."""
    functions = {}
    for name, overloads in definitions.public().items():
        packet = getattr(torch.ops.npu, name)
        schemas = "\n".join(str(overload.op._schema) for overload in overloads)
        packet.__doc__ = f"{definitions.summary(overloads)}\n\n{schemas}"
        functions[name] = getattr(_wrappers, name, packet)
    return functions


_FUNCTIONS = _functions()
globals().update(_FUNCTIONS)
__all__ = ["Format"]
__all__ += _FUNCTIONS
