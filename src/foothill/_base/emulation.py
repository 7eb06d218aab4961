"""Letting a project's CPU kernel stand for its Ascend C kernel."""

from __future__ import annotations

import importlib


def emulate(op: str) -> None:
    """Runs the CPU kernel of a custom op, such as "my_project::scale", as its kernel on the card.

    Each call on npu tensors is then a task of the current stream: the host does not wait for it,
    it is checked for races, and it can be captured. The kernel gets CPU tensors over the device's
    bytes, and must keep neither them nor its results. This covers every overload of the op.
    """
    if not isinstance(op, str):
        raise TypeError(f"op must be a name such as 'my_project::scale', but got {op!r}")
    torch = importlib.import_module("torch")  # The compiled part needs its libraries.
    from foothill import _C

    schemas = torch._C._jit_get_schemas_for_operator(op) if "::" in op else []
    if not schemas:
        raise ValueError(
            f"There is no op {op!r}. Define it with torch.library first, and name it as "
            "'namespace::name'."
        )
    _C.emulate(op)
