"""What becomes `triton.language.extra.cann.extension`.

Signatures and refusals follow third_party/ascend/language/cann/extension of
triton-lang/triton-ascend.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from foothill import _C
from foothill._base import missing
from foothill.triton import language, libdevice
from foothill.triton.values import Value, make, widened

_Function = TypeVar("_Function", bound=Callable[..., Any])

_SORTABLE = ("int8", "int16", "int32", "int64", "bf16", "fp16", "fp32", "fp8e4nv", "fp8e5")

atan2, finitef, isfinited = (libdevice.FUNCTIONS[n] for n in ("atan2", "finitef", "isfinited"))


def _builtin(function: _Function) -> _Function:
    function.__triton_builtin__ = True  # type: ignore[attr-defined]  # Lets a kernel be hashed.
    return function


def _window(
    block: Value, offsets: Sequence[Any], sizes: Sequence[int], strides: Sequence[int]
) -> tuple[Any, ...]:
    shape = block.sizes
    if not len(shape) == len(offsets) == len(sizes) == len(strides) > 0:
        raise ValueError(f"A block of shape {shape} needs {len(shape)} offsets, sizes and strides")
    starts = [language.integer(offset) for offset in offsets]
    for start, size, stride, extent in zip(starts, sizes, strides, shape, strict=True):
        if size < 1 or stride < 0 or start < 0 or start + (size - 1) * stride >= extent:
            raise IndexError(
                f"The slice with offsets {starts}, sizes {list(sizes)} and strides "
                f"{list(strides)} is not inside a block of shape {shape}"
            )
    return np.ix_(*(a + np.arange(n) * s for a, n, s in zip(starts, sizes, strides, strict=True)))


@_builtin
def extract_slice(
    ful: Value, offsets: Sequence[Any], sizes: Sequence[int], strides: Sequence[int]
) -> Value:
    """A part of a block."""
    return make(ful.data[_window(ful, offsets, sizes, strides)], ful.dtype, True)


@_builtin
def insert_slice(
    ful: Value, sub: Value, offsets: Sequence[Any], sizes: Sequence[int], strides: Sequence[int]
) -> Value:
    """A copy of `ful`, with `sub` in the place of a part."""
    if sub.dtype != ful.dtype or sub.sizes != tuple(sizes):
        raise ValueError(f"Expected {ful.dtype} of shape {tuple(sizes)} to insert, got {sub.type}")
    data = ful.data.copy()
    data[_window(ful, offsets, sizes, strides)] = sub.data
    return make(data, ful.dtype, True)


@_builtin
def get_element(src: Value, indice: Sequence[Any]) -> Value:
    """One element of a block, as a scalar."""
    if len(indice) != len(src.sizes):
        raise ValueError("Indice's rank must be equal to src tensor's rank")
    ones = [1] * len(indice)
    return make(src.data[_window(src, indice, ones, ones)].reshape(1), src.dtype, False)


@_builtin
def sort(ptr: Value, dim: int = -1, descending: bool = False) -> Value:
    """The block's values, sorted along its last axis."""
    if ptr.dtype.name not in _SORTABLE:
        _C.refuse("extension.sort", f"ascend.sort does not support {ptr.dtype}")
    if dim not in (-1, len(ptr.sizes) - 1):
        _C.refuse("extension.sort", "ascend.sort only supports sorting along the last dimension")
    data = np.sort(widened(ptr.data), dim).astype(ptr.data.dtype)
    return make(np.flip(data, dim) if descending else data, ptr.dtype, True)


@_builtin
def flip(ptr: Value, dim: int = -1) -> Value:
    """The block, reversed along an axis of any length."""
    return make(np.flip(ptr.data, dim), ptr.dtype, True)


@_builtin
def cast(
    input: Any,
    dtype: Any,
    fp_downcast_rounding: str | None = None,
    bitcast: bool = False,
    overflow_mode: str | None = None,
) -> Value:
    """As `tl.cast`, without float8 and float64, which only the Ascend 950 takes here."""
    source = language.to_tensor(input).dtype
    if not bitcast and source != dtype and any(t.is_fp8() or t.is_fp64() for t in (source, dtype)):
        _C.refuse("extension.cast", "[fp8, fp64] is unsupported on Ascend for now.")
    return language.cast(input, dtype, fp_downcast_rounding, bitcast, overflow_mode)


@_builtin
def compile_hint(ptr: Value, hint_name: str, hint_val: object = None) -> None:
    """A hint to the compiler. It has no effect."""


@_builtin
def multibuffer(src: Value, size: int) -> None:
    """A hint to the compiler. It has no effect."""


@_builtin
def parallel(*bounds: Any, **hints: Any) -> Any:
    """As `tl.range`. The iterations run in order."""
    return language.range_(*bounds, **hints)


@_builtin
def scope(core_mode: str, **hints: object) -> contextlib.nullcontext[None]:
    """Chooses the kind of core for a `with` block. It has no effect."""
    if core_mode not in ("cube", "vector"):
        raise ValueError(f'core_mode must be "cube" or "vector", got {core_mode}')
    return contextlib.nullcontext()


METHODS = {function.__name__: function for function in (extract_slice, insert_slice, get_element)}
"""What a tensor also has as a method."""


def __getattr__(name: str) -> Any:
    raise AttributeError(missing.message(f"triton.language.extra.cann.extension.{name}"))
