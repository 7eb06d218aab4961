"""Gives fake tensors on npu the strides that the card's kernels give: see Note [Strides]."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from foothill import _C

_state = threading.local()


def with_card_strides(dispatch: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps `FakeTensorMode.dispatch`."""

    @functools.wraps(dispatch)
    def wrapper(mode: Any, func: Any, *args: Any, **kwargs: Any) -> Any:
        # PyTorch works a fake op out from other ops, which the device does not run.
        if getattr(_state, "inside_an_op", False) or not _C.limits_enforced():
            return dispatch(mode, func, *args, **kwargs)
        is_one_op, is_contiguous = _facts(func)
        _state.inside_an_op = is_one_op
        try:
            results = dispatch(mode, func, *args, **kwargs)
            return _contiguous(mode, results) if is_contiguous else results
        finally:
            _state.inside_an_op = False

    return wrapper


@functools.cache
def _facts(func: Any) -> tuple[bool, bool]:
    """Whether the device runs this as one op, and whether its results are contiguous there."""
    if not isinstance(func, torch._ops.OpOverload) or func.namespace != "aten":
        return False, False
    schema = func._schema
    if _C.has_contiguous_results(schema.name, schema.overload_name):
        return True, True
    if schema.name.startswith("aten::_foreach_"):  # It calls the op on each tensor.
        single = schema.name.replace("_foreach_", "")
        return True, any(_C.has_contiguous_results(single, each) for each in ("", "Scalar"))
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, func.name())
    is_known = torch._C._dispatch_has_kernel(func.name())
    return is_known and (has_kernel("CPU") or not has_kernel("CompositeImplicitAutograd")), False


def _contiguous(mode: Any, result: Any) -> Any:
    if isinstance(result, tuple | list):
        return tree_map_only(torch.Tensor, functools.partial(_contiguous, mode), result)
    if not mode.is_our_fake(result) or result.fake_device.type != "npu" or _is_contiguous(result):
        return result
    with mode:
        return result.new_empty(result.shape)


def _is_contiguous(tensor: torch.Tensor) -> bool:
    """Whether that is known without a guard on a symbolic size."""
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    if tensor.layout != torch.strided:
        return True
    expected: Any = 1
    for size, stride in zip(reversed(tensor.shape), reversed(tensor.stride()), strict=True):
        if not (statically_known_true(size == 1) or statically_known_true(stride == expected)):
            return False
        expected *= size
    return True
