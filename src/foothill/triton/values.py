"""The values that a running kernel computes with: NumPy arrays with a Triton type."""

from __future__ import annotations

import functools
import math
from typing import Any

import ml_dtypes
import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

Array = np.ndarray[Any, Any]

ADDRESS = np.dtype(np.uint64)
_NUMPY_DTYPES: dict[str, np.dtype[Any]] = {
    "int1": np.dtype(bool),
    **{f"{u}int{n}": np.dtype(f"{u}int{n}") for u in ("", "u") for n in (8, 16, 32, 64)},
    **{f"fp{n}": np.dtype(f"float{n}") for n in (16, 32, 64)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "fp8e4nv": np.dtype(ml_dtypes.float8_e4m3fn),
    "fp8e5": np.dtype(ml_dtypes.float8_e5m2),
    "fp8e4b8": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "fp8e5b16": np.dtype(ml_dtypes.float8_e5m2fnuz),
}
_FLOAT8 = {dtype for name, dtype in _NUMPY_DTYPES.items() if name.startswith("fp8")}
_NARROW_FLOATS = {_NUMPY_DTYPES["fp16"], _NUMPY_DTYPES["bf16"], *_FLOAT8}


def numpy_dtype(type_: Any) -> np.dtype[Any]:
    """How elements of a Triton type are held."""
    scalar = type_.scalar
    return ADDRESS if scalar.is_ptr() else _NUMPY_DTYPES[scalar.name]


def widened(data: Array) -> Array:
    """Floats of fewer than 32 bits as float32, in which they are computed. Others as they are."""
    return data.astype(np.float32) if data.dtype in _NARROW_FLOATS else data


def converted(data: Array, dtype: np.dtype[Any]) -> Array:
    """Casts as Triton does: floats round to nearest even, and float8 saturates."""
    if data.dtype == dtype:
        return data
    data = widened(data)
    if dtype in _FLOAT8:
        largest = float(ml_dtypes.finfo(dtype).max)
        data = np.clip(data, -largest, largest)
    return data.astype(dtype)


class Pointer(tl.pointer_type):
    """A pointer type that knows which of the launch's tensors it was derived from.

    Triton hands a type on through every broadcast and reshape, so this is where that can be kept.
    """

    def __init__(self, element: Any, argument: int | None) -> None:
        super().__init__(element)
        self.argument = argument


class Value(tl.tensor):
    """Triton's tensor, with the parts that are slow to build made on demand.

    `data` has the shape (1,) for a scalar, and is None for a block pointer.
    """

    data: Any
    dtype: Any
    is_block: bool

    def __init__(self, handle: Any, type: Any) -> None:
        self.type, self.dtype, self.is_block = type, type.scalar, type.is_block()
        if isinstance(handle, TensorHandle):
            # The builder's own dtype can be wrong: signed for unsigned, or an operand's for a test.
            data = handle.data.astype(numpy_dtype(self.dtype), copy=False)
            self.data = data if self.is_block else data.reshape(1)
        else:
            self.data, self.handle = None, handle

    @functools.cached_property
    def handle(self) -> Any:
        """The value as the builder takes it."""
        return TensorHandle(self.data, self.dtype)

    @functools.cached_property
    def type(self) -> Any:
        """The block's type, or the scalar's."""
        return tl.block_type(self.dtype, list(self.data.shape)) if self.is_block else self.dtype

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape, as plain numbers."""
        return self.data.shape if self.is_block else ()

    @functools.cached_property
    def shape(self) -> Any:
        """The shape, as Triton's own functions take it."""
        return tl.tuple([tl.constexpr(size) for size in self.sizes])

    @property
    def numel(self) -> Any:
        """The number of elements."""
        return tl.constexpr(math.prod(self.sizes))

    def __getitem__(self, index: Any, _semantic: object = None) -> Value:
        parts = index if isinstance(index, tuple) else (index,)
        shape = list(self.sizes)
        for place, part in enumerate(parts):
            if part is None:
                shape.insert(place, 1)
            elif not isinstance(part, slice) or part != slice(None):
                raise ValueError(f"unsupported tensor index: {part}")
        return make(self.data.reshape(shape), self.dtype, True) if shape else self

    def __str__(self) -> str:
        return str(self.data if self.is_block or self.data is None else self.data[0])

    __repr__ = __str__


def make(data: Array, dtype: Any, is_block: bool) -> Value:
    """A value of the Triton scalar type `dtype`, which `data` must already have."""
    value: Value = object.__new__(Value)
    value.data, value.dtype, value.is_block = data, dtype, is_block
    return value


def scalar(number: float, dtype: Any) -> Value:
    """A Python number as a scalar of that type."""
    return make(np.array((number,), _NUMPY_DTYPES[dtype.name]), dtype, False)


def plain(result: Any) -> Any:
    """What Triton's own functions give, as a kernel holds it: no `constexpr`, only our tensors."""
    kind = type(result)
    if kind is Value:
        return result
    if kind is tl.constexpr:
        return plain(result.value)
    if kind is tl.tensor:
        return Value(result.handle, result.type)
    if kind is tuple or kind is list or kind is tl.tuple:
        return tuple(map(plain, result))
    return result
