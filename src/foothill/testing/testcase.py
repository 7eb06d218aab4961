"""The vendor's `TestCase`, whose comparisons take other arguments than PyTorch's."""

from __future__ import annotations

import collections
import numbers
import os
import random
import unittest
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any

import expecttest
import numpy as np
import torch

from foothill.testing.common_utils import is_iterable, set_npu_device

__all__ = ["TestCase", "run_tests"]

_PIECE = 1 << 16


def run_tests() -> None:
    """Runs the main module's tests, with unittest."""
    unittest.main()


def _on_host(value: Any, like: Any = None) -> torch.Tensor:
    if isinstance(value, torch.Tensor):
        plain = value.detach().cpu()
        plain = plain.dequantize() if plain.is_quantized else plain
        return plain.to_dense().resolve_conj().resolve_neg()
    if isinstance(value, Sequence) and isinstance(like, torch.Tensor):
        return torch.tensor(value, dtype=like.dtype, device="cpu")
    return torch.from_numpy(np.array(value))


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)


def _differences(x: torch.Tensor, y: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """The distances of the elements that differ, and their magnitudes, a piece at a time.

    The vendor's tests compare tens of millions of elements, which are slow to widen at once.
    NaN equals NaN here, and is infinitely far from anything else.
    """
    for a, b in zip(x.flatten().split(_PIECE), y.flatten().split(_PIECE), strict=True):
        if a.equal(b):
            continue
        differ = ((a != b) & ~(a.isnan() & b.isnan())).numpy()
        a, b = (torch.from_numpy(_widened(each).numpy()[differ]) for each in (a, b))
        gaps = (a - b).abs().nan_to_num(torch.inf, torch.inf)
        if not (x.is_floating_point() or x.is_complex()):
            gaps = gaps.clamp(min=1)  # Large integers may differ by less than float64 can tell.
        yield gaps, torch.maximum(a.abs(), b.abs())


def _distance(x: torch.Tensor, y: torch.Tensor) -> float:
    return max((float(gaps.max()) for gaps, _ in _differences(x, y) if gaps.numel()), default=0)


class TestCase(expecttest.TestCase):
    """The base class of the vendor's tests. It compares tensors on the host, on any device."""

    precision = 1e-5
    exact_dtype = False
    maxDiff = None
    npu_device: str

    @classmethod
    def setUpClass(cls) -> None:
        """Selects the card for tests."""
        cls.npu_device = set_npu_device()

    def setUp(self) -> None:
        """Seeds PyTorch and `random`, with SEED or else 666."""
        seed = int(os.environ.get("SEED", "666"))
        torch.manual_seed(seed)
        random.seed(seed)

    def _require(self, holds: object, problem: str, message: str | None) -> None:
        if not holds:
            self.fail(f"{problem}: {message}" if message else problem)

    def assertRtolEqual(
        self,
        x: Any,
        y: Any,
        prec: float = 1e-4,
        prec16: float = 1e-3,
        auto_trans_dtype: bool = False,
        message: str | None = None,
    ) -> None:
        """Fails if the share of elements beyond the precision is itself beyond the precision,
        both by absolute and by relative error. In bfloat16 every element must be close."""
        if isinstance(x, Sequence) and isinstance(y, Sequence):
            self._require(len(x) == len(y), f"length error: {len(x)} and {len(y)}", message)
            for pair in zip(x, y, strict=True):
                self.assertRtolEqual(*pair, prec, prec16, auto_trans_dtype, message)
            return
        x, y = _on_host(x, y), _on_host(y, x)
        x = x.to(y.dtype) if auto_trans_dtype else x
        self._require(x.shape == y.shape, f"shape error: {x.shape} and {y.shape}", message)
        self._require(x.dtype == y.dtype, f"dtype error: {x.dtype} and {y.dtype}", message)
        self._require(x.isnan().equal(y.isnan()), "result error: the NaNs differ", message)
        if x.dtype == torch.bool:
            close = x.equal(y)
        elif x.dtype == torch.bfloat16:
            close = x.allclose(y, rtol=prec16, atol=prec16)
        else:
            limit, floor = (prec16, 6e-8) if x.dtype == torch.float16 else (prec, 1e-9)
            absolute = relative = 0
            for gaps, sizes in _differences(x, y):
                absolute += int((gaps > limit).count_nonzero())
                relative += int(((gaps > limit * (sizes + floor)) | gaps.isinf()).count_nonzero())
            close = min(absolute, relative) <= x.numel() * limit
        if not close:
            self._require(False, f"result error: they differ by up to {_distance(x, y):g}", message)

    def assertEqual(
        self,
        x: Any,
        y: Any,
        prec: float | str | None = None,
        message: str = "",
        allow_inf: bool = False,
        exact_dtype: bool | None = None,
    ) -> None:
        """Fails unless numbers and tensors are within `prec`, at any depth of containers."""
        if isinstance(prec, str):
            message, prec = prec, self.precision
        prec = self.precision if prec is None else prec
        exact_dtype = self.exact_dtype if exact_dtype is None else exact_dtype
        scalars = (numbers.Number, np.bool_)
        if isinstance(x, torch.Tensor) and isinstance(y, torch.Tensor):
            self._compare_tensors(x, y, prec, message, exact_dtype)
        elif isinstance(x, scalars) or isinstance(y, scalars):
            self._compare_numbers(x, y, prec, message, allow_inf)
        elif isinstance(x, dict) and isinstance(y, dict):
            ordered = all(isinstance(each, collections.OrderedDict) for each in (x, y))
            keys: Callable[[Any], object] = list if ordered else set
            super().assertEqual(keys(x), keys(y), message)
            for key in x:
                self.assertEqual(x[key], y[key], prec, message, allow_inf, exact_dtype)
        elif all(_is_sequence(each) for each in (x, y)):
            super().assertEqual(len(x), len(y), message)
            for pair in zip(x, y, strict=True):
                self.assertEqual(*pair, prec, message, allow_inf, exact_dtype)
        else:
            super().assertEqual(x, y, message)

    def _compare_numbers(self, x: Any, y: Any, prec: float, message: str, allow_inf: bool) -> None:
        x, y = (v.item() if isinstance(v, torch.Tensor | np.generic) else v for v in (x, y))
        if torch.inf in (abs(x), abs(y)):
            self._require(allow_inf, f"Expected finite numbers, but got {x} and {y}", message)
        self._require(x == y or abs(x - y) <= prec, f"{x} is not within {prec} of {y}", message)

    def _compare_tensors(
        self, x: torch.Tensor, y: torch.Tensor, prec: float, message: str, exact_dtype: bool
    ) -> None:
        for quality in ("shape", "layout", "is_quantized", *(["dtype"] if exact_dtype else [])):
            super().assertEqual(getattr(x, quality), getattr(y, quality), message)
        x, y = _on_host(x), _on_host(y)
        if x.numel():
            gap = _distance(x, y.to(x.dtype))  # In the first one's dtype, as the vendor's.
            self._require(gap <= prec, f"Tensors differ by {gap:g}, more than {prec}", message)

    def assertNotEqual(
        self, x: Any, y: Any, prec: float | str | None = None, message: str = ""
    ) -> None:
        """Fails if `assertEqual` would pass."""
        try:
            self.assertEqual(x, y, prec, message, allow_inf=True)
        except (self.failureException, TypeError):
            return
        self._require(False, f"{x} equals {y}", prec if isinstance(prec, str) else message)

    def assertAlmostEqual(  # type: ignore[override]
        self,
        x: Any,
        y: Any,
        places: int | None = None,
        msg: str | None = None,
        delta: float | None = None,
        allow_inf: bool | None = None,
    ) -> None:
        """`assertEqual`, with the precision given as decimal places or as `delta`."""
        self.assertEqual(x, y, 10**-places if places else delta, msg or "", bool(allow_inf))

    def assertTensorsSlowEqual(
        self, x: torch.Tensor, y: torch.Tensor, prec: float | None = None, message: str = ""
    ) -> None:
        """`assertEqual`, with dtypes that must match too."""
        self.assertEqual(x, y, prec, message, exact_dtype=True)

    def assertObjectIn(self, obj: object, iterable: Iterable[object]) -> None:
        """Fails unless this very object is in the iterable."""
        self._require(any(obj is each for each in iterable), f"{obj!r} is not among them", None)

    def assertNotWarn(self, call_fn: Callable[[], object], msg: str = "") -> None:
        """Fails if calling the function gives any warning."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            call_fn()
        self._require(not caught, f"It warned: {[str(each.message) for each in caught]}", msg)

    def assertWarns(self, call_fn: Any, msg: str = "") -> Any:  # type: ignore[override]
        """Fails unless calling the function warns. Given a category, it is unittest's method."""
        if isinstance(call_fn, type | tuple):
            return super().assertWarns(call_fn, msg=msg or None)
        with super().assertWarns(Warning, msg=msg or None):
            call_fn()


def _is_sequence(value: object) -> bool:
    return (
        isinstance(value, Sized) and not isinstance(value, str | bytes | set) and is_iterable(value)
    )
