"""The functions of `triton.language` that a kernel gets in place of upstream's.

Some are what only the compiler implements, some take triton-ascend's further arguments, and some
are shortcuts for the commonest calls, which leave every other case to upstream.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import triton.language as tl
from triton.compiler.errors import CompileTimeAssertionFailure

from foothill import _C
from foothill.triton import memory, operators
from foothill.triton.program import current
from foothill.triton.semantic import semantic
from foothill.triton.semantic import to_tensor as to_tensor
from foothill.triton.values import Value, converted, make, numpy_dtype, plain, scalar, widened


def integer(value: Any) -> int:
    """A scalar tensor or a constant as a Python integer."""
    if type(value) is not Value:
        return int(value.__index__())
    if not value.dtype.is_int() or value.data.size != 1:
        raise TypeError(f"Expected an integer scalar, got {value.type}")
    return int(value.data.item())


def range_(arg1: Any, arg2: Any = None, step: Any = None, *_: Any, **hints: Any) -> Iterator[Value]:
    """`range` and `tl.range`, whose variable is a tensor of the bounds' widest type."""
    start, end = (0, arg1) if arg2 is None else (arg1, arg2)
    bounds = [to_tensor(bound) for bound in (start, end, 1 if step is None else step)]
    numbers = range(*map(integer, bounds))
    dtype = bounds[0].dtype
    for bound in bounds[1:]:
        if bound.dtype is not dtype:
            dtype = semantic.integer_promote_impl(dtype, bound.dtype)
    return (scalar(number, dtype) for number in numbers)


def static_range(arg1: Any, arg2: Any = None, step: Any = None) -> range:
    """A loop whose variable is a constant."""
    start, end = (0, arg1) if arg2 is None else (arg1, arg2)
    return range(integer(start), integer(end), 1 if step is None else integer(step))


def static_assert(cond: Any, msg: str = "") -> None:
    """Raises as the compiler would, once the line is reached."""
    if not operators.truth(cond):
        raise CompileTimeAssertionFailure(None, ast.Pass(), msg)


def device_assert(cond: Any, msg: str = "", mask: Any = None) -> None:
    """`assert` and `tl.device_assert`, which count only under TRITON_DEBUG or `debug=True`."""
    if current.debug:
        failed = to_tensor(cond).data == 0
        if np.any(failed if mask is None else failed & to_tensor(mask).data):
            raise AssertionError(f"{msg} in program {current.index} of {current.kernel}".lstrip())


def cast(
    input: Any,
    dtype: Any,
    fp_downcast_rounding: str | None = None,
    bitcast: bool = False,
    overflow_mode: str | None = None,
) -> Value:
    """With triton-ascend's `overflow_mode`: "saturate" clamps to an integer type's range."""
    source = to_tensor(input)
    if bitcast:
        return plain(semantic.bitcast(source, dtype))
    if overflow_mode not in (None, "trunc", "saturate"):
        raise ValueError(f"Unknown overflow_mode:{overflow_mode} is found.")
    result = semantic.cast(source, dtype, fp_downcast_rounding)
    if overflow_mode == "saturate" and result.data.dtype.kind in "iu":
        limits, wide = np.iinfo(result.data.dtype), widened(source.data)
        data = np.where(wide >= limits.max, limits.max, result.data)
        return make(np.where(wide <= limits.min, limits.min, data), result.dtype, result.is_block)
    return result


def _is_simple_access(pointer: Any, mask: Any, *values: Any) -> bool:
    """Whether it is through plain pointers, whose shape the mask and the values fit as they are."""
    if type(pointer) is not Value or pointer.data is None or not pointer.dtype.is_ptr():
        return False
    if mask is not None and (type(mask) is not Value or mask.dtype is not tl.int1):
        return False
    shape = pointer.sizes
    for each in (mask, *values):
        if type(each) is Value and each.is_block and each.data.shape != shape:
            sizes = zip(each.data.shape, shape, strict=False)
            if each.data.ndim != len(shape) or any(size not in (1, full) for size, full in sizes):
                return False
    return True


def load(pointer: Any, mask: Any = None, other: Any = None, *more: Any, **named: Any) -> Any:
    """With triton-ascend's `care_padding`. What is masked off is zero either way."""
    named.pop("care_padding", None)
    stray_other = mask is None and other is not None
    if more or named or stray_other or not _is_simple_access(pointer, mask, other):
        return plain(tl.load(pointer, mask, other, *more, **named, _semantic=semantic))
    dtype = pointer.dtype.element_ty
    data = memory.load(
        pointer.data,
        pointer.dtype,
        None if mask is None else mask.data,
        None if other is None else converted(to_tensor(other).data, numpy_dtype(dtype)),
    )
    if dtype is tl.int1:
        data = data.view(np.uint8) != 0
    return make(data, dtype, pointer.is_block)


def store(pointer: Any, value: Any, mask: Any = None, *more: Any, **named: Any) -> None:
    """A shortcut."""
    if more or named or not _is_simple_access(pointer, mask, value):
        tl.store(pointer, value, mask, *more, **named, _semantic=semantic)
        return
    data = converted(to_tensor(value).data, numpy_dtype(pointer.dtype.element_ty))
    memory.store(pointer.data, pointer.dtype, None if mask is None else mask.data, data)


def where(condition: Any, x: Any, y: Any) -> Any:
    """A shortcut."""
    condition = to_tensor(condition)
    if condition.dtype is tl.int1 and (common := operators.common_type(x, y)) is not None:
        held, is_block = numpy_dtype(common), condition.is_block
        operands = []
        for each in (x, y):
            is_block = is_block or (type(each) is Value and each.is_block)
            operands.append(converted(each.data, held) if type(each) is Value else each)
        try:
            data = np.where(condition.data, *(np.asarray(each, held) for each in operands))
            return make(data, common, is_block)
        except (OverflowError, ValueError):
            pass  # A number or a shape does not fit. Triton widens it, or says so.
    return semantic.where(condition, x, y)


def _extreme(original: Any, function: np.ufunc) -> Callable[..., Any]:
    """A shortcut for `tl.minimum` or `tl.maximum`."""
    apply = operators.shortcut(
        function,
        lambda dtype: not dtype.is_fp8(),
        lambda x, y: original(x, y, _semantic=semantic),
        weak_numbers=False,
    )

    def extreme(x: Any, y: Any, propagate_nan: Any = tl.PropagateNan.NONE) -> Any:
        x, y = to_tensor(x), to_tensor(y)
        promoted = x.dtype is tl.bfloat16 or y.dtype is tl.bfloat16
        if propagate_nan == tl.PropagateNan.NONE and not promoted:
            return apply(x, y)
        return original(x, y, propagate_nan, _semantic=semantic)

    return extreme


minimum, maximum = _extreme(tl.minimum, np.fmin), _extreme(tl.maximum, np.fmax)


def _python_extreme(on_numbers: Any, on_tensors: Any) -> Callable[..., Any]:
    """Python's `min` or `max`, which give a constant for constants."""

    def extreme(*operands: Any, **named: Any) -> Any:
        if not any(type(operand) is Value for operand in operands):
            return on_numbers(*operands)
        result, *others = operands
        for other in others:
            result = on_tensors(result, other, **named)
        return result

    return extreme


def dot(
    input: Value,
    other: Value,
    acc: Value | None = None,
    input_precision: str | None = None,
    allow_tf32: bool | None = None,
    max_num_imprecise_acc: int | None = None,
    out_dtype: Any = tl.float32,
) -> Any:
    """Computes in full precision, whichever is asked for."""
    if allow_tf32:  # python/triton/language/core.py of triton-lang/triton-ascend.
        message = "allow_tf32 is not supported as 'True', please use fp32 on Ascend instead."
        _C.refuse("tl.dot", message)
    if acc is not None and input.dtype.is_int():
        out_dtype = acc.dtype
    return plain(tl.dot(input, other, acc, "ieee", out_dtype=out_dtype, _semantic=semantic))


def _absolute(x: Any) -> Value:
    value = to_tensor(x)
    return make(np.abs(value.data), value.dtype, value.is_block)


def _program_id(axis: int) -> Any:
    return scalar(current.index[axis], tl.int32) if axis in (0, 1, 2) else semantic.program_id(axis)


def _hint(input: Any, values: Any) -> Any:
    return input


REPLACEMENTS: list[tuple[Any, Callable[..., Any]]] = [
    (builtins.max, _python_extreme(max, maximum)),
    (builtins.min, _python_extreme(min, minimum)),
    (builtins.range, range_),
    (tl.abs, _absolute),
    (tl.arange, semantic.arange),
    (tl.cast, cast),
    (tl.device_assert, device_assert),
    (tl.dot, dot),
    (tl.load, load),
    (tl.max_constancy, _hint),
    (tl.max_contiguous, _hint),
    (tl.maximum, maximum),
    (tl.minimum, minimum),
    (tl.multiple_of, _hint),
    (tl.program_id, _program_id),
    (tl.range, range_),
    (tl.static_assert, static_assert),
    (tl.static_range, static_range),
    (tl.store, store),
    (tl.tensor.to, cast),
    (tl.where, where),
]
"""Each of upstream's functions, with ours."""
