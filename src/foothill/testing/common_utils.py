"""Inputs for a test on both the CPU and the card, and conditions on the card."""

from __future__ import annotations

import contextlib
import functools
import importlib
import itertools
import os
import unittest
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from foothill import _machine
from foothill.npu import cann_version
from foothill.testing import npu

__all__ = [
    "SkipIfNoLapack",
    "SkipIfNotGteCANNVersion",
    "SupportedDevices",
    "check_operators_in_prof",
    "create_common_tensor",
    "create_dtype_tensor",
    "freeze_rng_state",
    "get_npu_device",
    "is_iterable",
    "iter_indices",
    "set_npu_device",
    "test_2args_broadcast",
]

_ANY_FORMAT = -1
Pair = tuple[torch.Tensor, torch.Tensor]
Test = Callable[..., Any]


def get_npu_device() -> str:
    """The card for tests, such as "npu:0". SET_NPU_DEVICE gives its index."""
    return f"npu:{os.environ.get('SET_NPU_DEVICE', 0)}"


def set_npu_device() -> str:
    """Makes the card for tests the current one, and returns its name."""
    npu.set_device(device := get_npu_device())
    return device


def _pair(values: Any, npu_format: int, device: str | None) -> Pair:
    on_host = torch.from_numpy(np.asarray(values))
    on_card = on_host.to(device or get_npu_device())
    if npu_format != _ANY_FORMAT:
        on_card = importlib.import_module("torch_npu").npu_format_cast(on_card, npu_format)
    return on_host, on_card


def create_common_tensor(
    item: Sequence[Any], minValue: float, maxValue: float, device: str | None = None
) -> Pair:
    """The same uniform values on the CPU and on the card. `item` is NumPy dtype, format, shape."""
    dtype, npu_format, shape = item[:3]
    return _pair(np.random.uniform(minValue, maxValue, shape).astype(dtype), npu_format, device)


def create_dtype_tensor(
    shape: Sequence[int],
    dtype: torch.dtype,
    npu_format: int = _ANY_FORMAT,
    min_value: int = -5,
    max_value: int = 5,
    no_zero: bool = False,
    device: str | None = None,
) -> Pair:
    """The same random values on the CPU and on the card.

    Any dtype but bool, float16 and float32 gives int32.
    """
    floating = {torch.float16: np.float16, torch.float32: np.float32}.get(dtype)
    values: Any
    if floating is not None:
        values = np.random.uniform(min_value, max_value, shape).astype(floating)
    elif dtype == torch.bool:
        values = np.random.randint(0, 2, shape).astype(bool)
    else:
        values = np.random.randint(min_value, max_value + 1, shape).astype(np.int32)
    if no_zero:
        values[values == 0] = 1
    return _pair(values, npu_format if floating else _ANY_FORMAT, device)


def test_2args_broadcast(fn: Callable[..., torch.Tensor]) -> list[list[Any]]:
    """The CPU's and the card's results, as arrays, for two ways of broadcasting."""
    results = []
    for shapes in (((2, 3, 4, 5), (1, 1, 1)), ((2, 3, 4, 5), (4, 5))):
        pairs = [create_common_tensor((np.float32, _ANY_FORMAT, each), 0, 1) for each in shapes]
        results.append([fn(*arguments).cpu().numpy() for arguments in zip(*pairs, strict=True)])
    return results


test_2args_broadcast.__test__ = False  # type: ignore[attr-defined]  # Or pytest would collect it.


@contextlib.contextmanager
def freeze_rng_state() -> Iterator[None]:
    """Restores the CPU's generator after the block."""
    with torch.random.fork_rng(devices=[]):
        yield


def iter_indices(tensor: torch.Tensor) -> Iterable[Any]:
    """The index of every element: ints for a vector, tuples for more dimensions."""
    if tensor.dim() < 2:
        return range(tensor.numel() if tensor.dim() else 0)
    return itertools.product(*map(range, tensor.shape))


def is_iterable(obj: Any) -> bool:
    """Whether `iter` accepts the object."""
    with contextlib.suppress(TypeError):
        return iter(obj) is not None
    return False


def check_operators_in_prof(
    expected_operators: Iterable[str], prof: Any, unexpected_operators: Iterable[str] | None = None
) -> bool:
    """Whether a profile has all of the expected ops, and none of the unexpected."""
    seen = {event.key.replace("cached_", "") for event in prof.key_averages()}
    return seen.issuperset(expected_operators) and seen.isdisjoint(unexpected_operators or ())


def skipping(reason: Callable[[], str | None]) -> Callable[[Test], Test]:
    """A decorator that skips a test if `reason` returns one.

    It asks when the test runs, so that importing the test does not initialise the device.
    """

    def decorate(test: Test) -> Test:
        @functools.wraps(test)
        def run(*args: Any, **kwargs: Any) -> Any:
            if (why := reason()) is not None:
                raise unittest.SkipTest(why)
            return test(*args, **kwargs)

        return run

    return decorate


def SupportedDevices(supported_devices: Sequence[str]) -> Callable[[Test], Test]:
    """Skips a test on other chips. Families are named like `Ascend910B` or `Ascend910_93`."""

    def reason() -> str | None:
        chip = npu.get_device_name(0)
        if _machine.find_chip(chip).family.name in supported_devices:
            return None
        return f"It runs on {supported_devices!r} only, and this is {chip}"

    return skipping(reason)


def SkipIfNotGteCANNVersion(base_version: str, module: str = "CANN") -> Callable[[Test], Test]:
    """Skips a test that needs this version of CANN, if `get_cann_version` names an older one."""

    def reason() -> str | None:
        if cann_version._is_gte_cann_version(base_version, module):
            return None
        current = cann_version.get_cann_version(module)
        return f"It needs {module} {base_version} or later, and this is {current or 'unknown'}"

    return skipping(reason)


def SkipIfNoLapack() -> Callable[[Test], Test]:
    """Skips a test if PyTorch was built without LAPACK."""
    return skipping(lambda: None if torch._C.has_lapack else "PyTorch was built without LAPACK")
