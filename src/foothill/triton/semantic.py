"""Upstream's interpreter, corrected where it differs from compiled code or from triton-ascend.

Triton's `TritonSemantic` decides types and shapes, and has a builder compute.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl
from triton.language.semantic import TritonSemantic
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

from foothill.triton import memory
from foothill.triton.program import current
from foothill.triton.values import (
    Array,
    Pointer,
    Value,
    converted,
    make,
    numpy_dtype,
    plain,
    scalar,
    widened,
)


class Builder(InterpreterBuilder):
    """Computes with NumPy. Its methods have the meaning that they have upstream."""

    def __init__(self) -> None:
        super().__init__()
        # A card's integers wrap in silence.
        self.options: Any = dataclasses.replace(self.options, sanitize_overflow=False)

    @property
    def grid_idx(self) -> tuple[int, ...]:
        """The running program's place in the grid."""
        return current.index

    @property
    def grid_dim(self) -> tuple[int, ...]:
        """The grid."""
        return current.grid

    def create_masked_load(self, ptrs: Any, mask: Any, other: Any, *_: Any, **__: Any) -> Any:
        """Loads from the card's memory, with its checks."""
        data = memory.load(ptrs.data, ptrs.dtype, mask.data, None if other is None else other.data)
        return TensorHandle(data, ptrs.dtype.element_ty)

    def create_masked_store(self, ptrs: Any, value: Any, mask: Any, *_: Any, **__: Any) -> None:
        """Stores to the card's memory, with its checks."""
        memory.store(ptrs.data, ptrs.dtype, mask.data, value.data)

    def create_minnumf(self, lhs: Any, rhs: Any) -> Any:
        """The minimum that passes over NaN."""
        return self.binary_op(lhs, rhs, np.fmin)

    def create_maxnumf(self, lhs: Any, rhs: Any) -> Any:
        """The maximum that passes over NaN."""
        return self.binary_op(lhs, rhs, np.fmax)

    def create_clampf(self, x: Any, low: Any, high: Any, propagate_nan: Any) -> Any:
        """Gives the lower bound for NaN, unless asked to propagate it."""
        if propagate_nan == tl.PropagateNan.ALL:
            return self.create_minimumf(self.create_maximumf(x, low), high)
        return self.create_minnumf(self.create_maxnumf(x, low), high)

    def create_ashr(self, lhs: Any, rhs: Any) -> Any:
        """Leaves its operands as they are. Upstream's makes them signed."""
        return super().create_ashr(lhs.clone(), rhs.clone())

    def create_umulhi(self, lhs: Any, rhs: Any) -> Any:
        """Takes signed operands as unsigned."""
        unsigned = (TensorHandle(x.data.view(f"u{x.data.itemsize}"), x.dtype) for x in (lhs, rhs))
        return super().create_umulhi(*unsigned)

    def create_dot(self, a: Any, b: Any, accumulator: Any, *_: Any) -> Any:
        """Accumulates half precision in float32, and int8 exactly."""
        wide = np.float64 if a.dtype.is_int() or a.dtype.is_fp64() else np.float32
        product = np.matmul(a.data.astype(wide), b.data.astype(wide)) + accumulator.data
        return TensorHandle(product.astype(accumulator.data.dtype), accumulator.dtype)

    def create_histogram(self, data: Any, bins: int, mask: Any = None) -> Any:
        """Counts nothing that lies outside the bins."""
        counted = (data.data >= 0) & (data.data < bins) & (True if mask is None else mask.data)
        counts = np.bincount(data.data[counted].astype(np.int64), minlength=bins)
        return TensorHandle(counts.astype(np.int32), tl.int32)


def _atomic(function: Callable[[Array, Array], Array]) -> Callable[..., Value]:
    """An atomic for every dtype, as triton-ascend has."""

    def method(self: Semantic, pointer: Value, value: Value, mask: Any, *_: Any) -> Value:
        operand = self.cast(value, pointer.dtype.element_ty).data
        return self.atomic(pointer, mask, lambda old: function(old, operand))

    return method


class Semantic(TritonSemantic):
    """Triton's rules, on our values. Its methods have the meaning that they have upstream."""

    tensor = Value

    def to_tensor(self, x: Any, check_type: bool = True) -> Any:
        """Also takes the tensors that Triton's functions build for themselves."""
        if type(x) is Value:
            return x
        if type(x) is int and -(2**31) <= x < 2**31:
            return scalar(x, tl.int32)
        return super().to_tensor(plain(x), check_type)

    def scalar_constant(self, value: float, dtype: Any) -> Value:
        """Also makes bfloat16 and float8, and wraps a negative number into an unsigned type."""
        return make(converted(np.array([value]), numpy_dtype(dtype)), dtype, False)

    def arange(self, start: int, end: int, **_: Any) -> Value:
        """Takes any length, as triton-ascend does."""
        if isinstance(start, int) and isinstance(end, int) and 0 <= start < end < 2**31:
            tl.core.validate_block_shape([end - start])
            return make(np.arange(start, end, dtype=np.int32), tl.int32, True)
        result: Value = super().arange(start, end)  # For its error.
        return result

    def cast(self, input: Any, dst_ty: Any, fp_downcast_rounding: str | None = None) -> Value:
        """Rounds correctly, and keeps the tensor that a pointer was derived from."""
        source: Value = self.to_tensor(input)
        dtype = dst_ty.scalar
        if dtype is source.dtype:
            return source
        if dtype.is_ptr():
            dtype = Pointer(dtype.element_ty, getattr(source.dtype, "argument", None))
        data = converted(source.data, numpy_dtype(dtype))
        self._str_to_rounding_mode(fp_downcast_rounding)  # Refuses an unknown one.
        if fp_downcast_rounding == "rtz":
            rounded_up = np.abs(widened(data)) > np.abs(widened(source.data))
            data = (data.view(f"u{data.itemsize}") - rounded_up).view(data.dtype)
        return make(data, dtype, source.is_block)

    def where(self, condition: Any, x: Any, y: Any) -> Value:
        """A choice between two tensors' pointers may lead into either."""
        result: Value = super().where(condition, x, y)
        if result.dtype.is_ptr() and len({getattr(p.dtype, "argument", None) for p in (x, y)}) > 1:
            return make(result.data, Pointer(result.dtype.element_ty, None), result.is_block)
        return result

    def logical_and(self, input: Value, other: Value) -> Any:
        """Takes any number that is not zero as true, as triton-ascend does."""
        return self.and_(self.cast(input, tl.int1), self.cast(other, tl.int1))

    def logical_or(self, input: Value, other: Value) -> Any:
        """As `logical_and`."""
        return self.or_(self.cast(input, tl.int1), self.cast(other, tl.int1))

    def not_(self, input: Value) -> Any:
        """Inverts the bits of an integer, as triton-ascend does."""
        return self.invert(input)

    def atomic(self, pointer: Value, mask: Any, function: Callable[[Array], Array]) -> Value:
        """Replaces what the pointers lead to by `function` of it, and returns what was there."""
        lanes = None if mask is None else self.to_tensor(mask).data
        old = memory.update(pointer.data, pointer.dtype, lanes, function)
        return make(old, pointer.dtype.element_ty, pointer.is_block)

    def atomic_cas(self, pointer: Value, expected: Value, value: Value, *_: Any) -> Value:
        """Compares the bits."""
        before, after = (self.cast(x, pointer.dtype.element_ty).data for x in (expected, value))
        bits = f"u{before.itemsize}"
        return self.atomic(
            pointer, None, lambda old: np.where(old.view(bits) == before.view(bits), after, old)
        )

    atomic_add = _atomic(np.add)
    atomic_max = _atomic(np.maximum)
    atomic_min = _atomic(np.minimum)
    atomic_and = _atomic(np.bitwise_and)
    atomic_or = _atomic(np.bitwise_or)
    atomic_xor = _atomic(np.bitwise_xor)
    atomic_xchg = _atomic(lambda old, new: new)


semantic = Semantic(Builder())
to_tensor = semantic.to_tensor
