"""Turns the profiler's errors into warnings. The vendor's logs them, and lets the program go on."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from typing import TypeVar

_T = TypeVar("_T")


def warn(message: str) -> None:
    """Warns in the profiler's name."""
    warnings.warn(f"torch_npu.profiler: {message}", stacklevel=3)


def or_default(name: str, value: _T, valid: bool, default: _T) -> _T:
    """The value of an argument if it is valid. Otherwise warns, and gives the default."""
    if not valid:
        warn(f"Invalid parameter {name}: {value!r}. It is reset to {default!r}.")
    return value if valid else default


def flag(name: str, value: bool) -> bool:
    """The value of a boolean argument. For any other type, warns and gives False."""
    return or_default(name, value, isinstance(value, bool), False)


@contextlib.contextmanager
def warning_if_it_fails(what: str) -> Iterator[None]:
    """Turns an exception in the block into a warning that `what` failed."""
    try:
        yield
    except Exception as error:
        warn(f"{what} failed. {type(error).__name__}: {error}")
