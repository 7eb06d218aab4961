"""The vendor's profiler logs what goes wrong and lets the program run on. This one warns."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from typing import TypeVar

_T = TypeVar("_T")


def warn(message: str) -> None:
    warnings.warn(f"torch_npu.profiler: {message}", stacklevel=3)


def or_default(name: str, value: _T, valid: bool, default: _T) -> _T:
    if not valid:
        warn(f"Invalid parameter {name}: {value!r}. It is reset to {default!r}.")
    return value if valid else default


def flag(name: str, value: bool) -> bool:
    return or_default(name, value, isinstance(value, bool), False)


@contextlib.contextmanager
def warning_if_it_fails(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        warn(f"{what} failed. {type(error).__name__}: {error}")
