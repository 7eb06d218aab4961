"""The NumPy array that `Tensor.numpy()` returns for pinned memory.

It declares what it reads and writes to the race checker. That matters where a download shares a
page with other bytes, so that the page cannot be guarded: see Note [Early access by the host].
Views of it are checked too. Whatever is computed from it is a plain array.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from foothill import _C

_Array = np.ndarray[Any, Any]

# Arithmetic and reductions are not listed, since they reach `__array_ufunc__`.
_METHODS_THAT_READ = """
    tolist tobytes tofile copy astype flatten argmax argmin argsort nonzero dot repeat
    __bool__ __int__ __float__ __complex__ __index__ __repr__ __str__ __format__
    __copy__ __deepcopy__ __reduce__ __reduce_ex__
""".split()  # noqa: SIM905
_METHODS_THAT_WRITE = ("fill", "sort", "partition")
_FUNCTIONS_THAT_READ = frozenset(
    """
    array_equal bincount concatenate copy count_nonzero diff dot einsum hstack isclose isin
    lexsort save stack unique vstack where
    """.split()  # noqa: SIM905
)


class PinnedArray(np.ndarray):
    """An `ndarray` over pinned memory, whose use is checked against the pending downloads."""

    def __getitem__(self, key: Any) -> Any:
        if _C.any_download() and (selected := _select(self, key)):
            part, is_exact = selected
            # A view reads nothing. A single element is copied out.
            if not is_exact or (part.ndim == 0 and all(map(_is_integer, _as_tuple(key)))):
                _declare("__getitem__", part, every_element=is_exact)
        return _plain_unless_pinned(super().__getitem__(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        if _C.any_download() and (selected := _select(self, key)):
            part, is_exact = selected
            if is_exact and part.size:
                _declare_reads("__setitem__", [value])
            _declare("__setitem__", part, write=True, every_element=is_exact)
        super().__setitem__(key, value)

    def item(self, *index: Any) -> Any:
        """Like `ndarray.item`."""
        _declare("item", self, every_element=False)
        return super().item(*index)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        outputs = options.get("out", ())
        skips_elements = method in ("at", "reduceat") or options.get("where", True) is not True
        if _C.any_download() and not skips_elements:
            _declare_reads(ufunc.__name__, inputs)
            for output in _pinned_among(outputs):
                _declare(ufunc.__name__, output, write=True)
        options = {name: _plain(value) for name, value in options.items()}
        if outputs:
            options["out"] = tuple(map(_plain, outputs))
        results = getattr(ufunc, method)(*map(_plain, inputs), **options)
        if not outputs:
            return results
        # The caller gets back the very arrays that it gave.
        made = results if isinstance(results, tuple) else (results,)
        kept = [new if given is None else given for given, new in zip(outputs, made, strict=True)]
        return tuple(kept) if isinstance(results, tuple) else kept[0]

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: Iterable[type],
        arguments: Iterable[Any],
        options: Mapping[str, Any],
    ) -> Any:
        if _C.any_download() and function.__name__ in _FUNCTIONS_THAT_READ:
            _declare_reads(function.__name__, arguments)
        return _plain_unless_pinned(super().__array_function__(function, types, arguments, options))


def _declare(name: str, array: _Array, write: bool = False, every_element: bool = True) -> None:
    _C.check_array_access(f"numpy.{name}", array, write, every_element)


def _declare_reads(name: str, values: Iterable[Any]) -> None:
    for array in _pinned_among(values):
        _declare(name, array)


def _pinned_among(values: Iterable[Any]) -> Iterator[PinnedArray]:
    for value in values:
        if isinstance(value, PinnedArray):
            yield value
        elif isinstance(value, (list, tuple)):
            yield from _pinned_among(value)


def _plain(value: Any) -> Any:
    return value.view(np.ndarray) if isinstance(value, PinnedArray) else value


def _plain_unless_pinned(value: Any) -> Any:
    is_copy = isinstance(value, PinnedArray) and not _C.is_pinned_array(value)
    return _plain(value) if is_copy else value


def _as_tuple(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _is_integer(index: Any) -> bool:
    return isinstance(index, (int, np.integer)) and not isinstance(index, bool)


def _select(array: PinnedArray, key: Any) -> tuple[_Array, bool] | None:
    """A view of the elements that `key` selects, and True. For a list or a mask, the whole array
    and False. None if the key selects nothing, or names a field."""
    indices, plain = _as_tuple(key), _plain(array)
    if all(_is_integer(i) or i is None or i is Ellipsis or isinstance(i, slice) for i in indices):
        # With an ellipsis, even one element comes as a view.
        return plain[indices if any(i is Ellipsis for i in indices) else (*indices, ...)], True
    if plain.dtype.names or not np.broadcast_to(False, plain.shape)[key].size:
        return None
    return plain, False


def _declaring(name: str, write: bool) -> Callable[..., Any]:
    method = getattr(np.ndarray, name)

    @functools.wraps(method)
    def call(self: PinnedArray, *arguments: Any, **options: Any) -> Any:
        plain = _plain(self)
        # `astype(copy=False)` may return the array itself, and read nothing.
        if _C.any_download() and options.get("copy", True):
            _declare(name, self, write=write)
        result = method(plain, *arguments, **options)
        return self if result is plain else result

    return call


for _name in (*_METHODS_THAT_READ, *_METHODS_THAT_WRITE):
    setattr(PinnedArray, _name, _declaring(_name, write=_name in _METHODS_THAT_WRITE))
