"""Makes a test for each dtype and storage format."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable
from typing import Any

import torch

from foothill.testing.common_utils import Test

__all__ = ["Dtypes", "Formats", "instantiate_tests"]


def _listing(attribute: str, values: tuple[object, ...]) -> Callable[[Test], Test]:
    if not values:
        raise RuntimeError(f"No {attribute} given")

    def decorate(test: Test) -> Test:
        setattr(test, attribute, values)
        return test

    return decorate


def Dtypes(*args: torch.dtype) -> Callable[[Test], Test]:
    """Lists the dtypes for which `instantiate_tests` makes a test."""
    if not all(isinstance(arg, torch.dtype) for arg in args):
        raise RuntimeError(f"Unknown dtype in {args}")
    return _listing("dtypes", args)


def Formats(*args: int) -> Callable[[Test], Test]:
    """Lists the storage formats for which `instantiate_tests` makes a test."""
    return _listing("formats", args)


def instantiate_tests(arg: type) -> type:
    """Replaces `test_x` with `test_x_float32_2` and its kin, in the class that it decorates."""
    for name, test in list(vars(arg).items()):
        axes = {a: getattr(test, f"{a}s") for a in ("dtype", "format") if hasattr(test, f"{a}s")}
        if not axes:
            continue
        parameters = inspect.signature(test).parameters
        # A parameter is found by a part of its name, so `npu_format` takes the format.
        keywords = [next((each for each in parameters if axis in each), axis) for axis in axes]
        device = {"device": "npu"} if "device" in parameters else {}
        for values in itertools.product(*axes.values()):
            suffix = "_".join(str(value).removeprefix("torch.") for value in values)
            given = device | dict(zip(keywords, values, strict=True))
            setattr(arg, f"{name}_{suffix}", _bound(test, given))
        delattr(arg, name)
    return arg


def _bound(test: Test, given: dict[str, Any]) -> Test:
    @functools.wraps(test)
    def run(self: object) -> Any:
        return test(self, **given)

    return run
