"""`tl.reduce` and `tl.associative_scan`.

Upstream's interpreter calls a combining function once for each element. Here it is called on whole
blocks, a logarithmic number of times, and the common ones are NumPy's.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import triton.language as tl

from foothill.triton.semantic import to_tensor
from foothill.triton.values import Array, Value, converted, make, widened

Combine = Callable[..., Any]

UFUNCS: dict[str, np.ufunc] = {
    "_sum_combine": np.add,
    "_prod_combine": np.multiply,
    "_elementwise_max": np.fmax,
    "_elementwise_min": np.fmin,
    "_xor_combine": np.bitwise_xor,
    "_or_combine": np.bitwise_or,
}
"""What stands for each combining function of `triton.language.standard`."""


def _wrap(data: Array, like: Value) -> Value:
    data = converted(np.asarray(data), like.data.dtype)
    return make(data, like.dtype, True) if data.ndim else make(data.reshape(1), like.dtype, False)


def _combine(
    function: Combine, inputs: Sequence[Value], columns: list[Array], left: slice, right: slice
) -> list[Array]:
    operands = [
        make(column[part], value.dtype, True)
        for part in (left, right)
        for column, value in zip(columns, inputs, strict=True)
    ]
    results = function(*operands)
    results = results if isinstance(results, tuple) else (results,)
    return [np.broadcast_to(to_tensor(result).data, operands[0].data.shape) for result in results]


def reduce(input: Any, axis: int | None, combine: Combine, keep_dims: bool = False) -> Any:
    """Reduces a tensor, or a tuple of them, along an axis or along all."""
    if isinstance(combine, np.ufunc):
        data = widened(input.data)
        keep_dims = keep_dims and input.is_block
        return _wrap(combine.reduce(data, axis, data.dtype, keepdims=keep_dims), input)
    if type(input) is Value:
        return reduce((input,), axis, combine, keep_dims)[0]
    columns = [x.data.ravel() if axis is None else np.moveaxis(x.data, axis, 0) for x in input]
    while (count := len(columns[0])) > 1:
        # Neighbours are paired, which keeps the order. An odd one out waits for the next round.
        even = count // 2 * 2
        pairs = _combine(combine, input, columns, slice(0, even, 2), slice(1, even, 2))
        columns = [np.concatenate([a, b[even:]]) for a, b in zip(pairs, columns, strict=True)]
    reduced = tuple(range(input[0].data.ndim)) if axis is None else axis
    return tuple(
        _wrap(np.expand_dims(column[0], reduced) if keep_dims else column[0], value)
        for column, value in zip(columns, input, strict=True)
    )


def extreme(input: Value, axis: int, largest: bool, keep_dims: bool) -> tuple[Value, Value]:
    """The largest or smallest element, and the first index that has it."""
    value = reduce(input, axis, np.fmax if largest else np.fmin, keep_dims=True).data
    index = np.argmax(input.data == value, axis, keepdims=keep_dims)
    indices = make(np.empty(0, np.int32), tl.int32, True)
    return _wrap(value.reshape(np.shape(index)), input), _wrap(index, indices)


def scan(input: Any, axis: int, combine: Combine, reverse: bool = False) -> Any:
    """The inclusive scan of a tensor, or of a tuple of them."""
    if type(input) is Value:
        return scan((input,), axis, combine, reverse)[0]
    order = slice(None, None, -1 if reverse else 1)
    columns = [np.moveaxis(x.data, axis, 0)[order] for x in input]
    if isinstance(combine, np.ufunc):
        data = widened(columns[0])
        columns = [combine.accumulate(data, 0, data.dtype)]
    else:
        reach = 1  # So many elements has each place taken in.
        while reach < len(columns[0]):
            later = _combine(combine, input, columns, slice(-reach), slice(reach, None))
            columns = [np.concatenate([a[:reach], b]) for a, b in zip(columns, later, strict=True)]
            reach *= 2
    return tuple(
        _wrap(np.moveaxis(column[order], 0, axis), value)
        for column, value in zip(columns, input, strict=True)
    )
