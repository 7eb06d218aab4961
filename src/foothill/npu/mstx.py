"""Marks and ranges for a profile. They are kept only while one runs with `mstx=True`."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from foothill import _C
from foothill.npu.streams import Stream

__all__ = ["annotate", "mstx"]

_P = ParamSpec("_P")
_T = TypeVar("_T")


def encoded(text: str) -> bytes:
    """The text as valid UTF-8, even if it holds a file name with undecodable bytes."""
    return text.encode(errors="backslashreplace")


def _note(function: str, message: str, stream: Stream | None, domain: str) -> int:
    message, domain = encoded(message).decode(), encoded(domain).decode()
    if stream is None:
        return int(getattr(_C._mstx, f"{function}_on_host")(message, domain) or 0)
    where = stream.stream_id, stream.device_index, stream.device_type
    return int(getattr(_C._mstx, function)(message, *where, domain) or 0)


def _accepts(function: str, stream: object = None, **texts: object) -> bool:
    """Whether the arguments are valid. As on a card, a bad one gives a warning and no error."""
    faults = [
        f"{name} for mstx.{function}: expected a string that is not empty, but got {text!r}"
        for name, text in texts.items()
        if not (isinstance(text, str) and text)
    ]
    if not isinstance(stream, Stream | None):
        faults.append(f"stream for mstx.{function}: expected an npu Stream, but got {stream!r}")
    for fault in faults:
        warnings.warn(f"Invalid {fault}", stacklevel=3)
    return not faults


class annotate:
    """A range around a `with` block, or around each call of a function."""

    def __init__(
        self, message: str = "", stream: Stream | None = None, domain: str = "default"
    ) -> None:
        self.message, self.stream, self.domain = message, stream, domain
        self._open: list[int] = []

    def __enter__(self) -> annotate:
        self._open.append(mstx.range_start(self.message, self.stream, self.domain))
        return self

    def __exit__(self, *exception: object) -> None:
        _C._mstx._range_end(self._open.pop(), "")

    def __call__(self, func: Callable[_P, _T]) -> Callable[_P, _T]:
        """Decorates a function. The message is by default the function's name."""
        message = self.message or func.__name__

        @functools.wraps(func)
        def annotated(*args: _P.args, **kwargs: _P.kwargs) -> _T:
            with annotate(message, self.stream, self.domain):
                return func(*args, **kwargs)

        return annotated


class mstx:
    """Marks and ranges. One shows beside its stream in a profile, or else beside its thread."""

    annotate = annotate

    @staticmethod
    def mark(message: str, stream: Stream | None = None, domain: str = "default") -> None:
        """Marks an instant."""
        if _accepts("mark", stream, message=message, domain=domain):
            _note("_mark", message, stream, domain)

    @staticmethod
    def range_start(message: str, stream: Stream | None = None, domain: str = "default") -> int:
        """Starts a range. Returns an id for `range_end`, which is 0 if no profile keeps it."""
        if not _accepts("range_start", stream, message=message, domain=domain):
            return 0
        return _note("_range_start", message, stream, domain)

    @staticmethod
    def range_end(range_id: int, domain: str = "default") -> None:
        """Ends the range that `range_start` gave this id to."""
        if not isinstance(range_id, int) or range_id.bit_length() > 63:
            warnings.warn(
                f"Invalid range_id for mstx.range_end: expected what mstx.range_start returned, "
                f"but got {range_id!r}",
                stacklevel=2,
            )
        elif _accepts("range_end", domain=domain):
            _C._mstx._range_end(range_id, encoded(domain).decode())

    @staticmethod
    def range_push(message: str, stream: Stream | None = None, domain: str = "default") -> int:
        """Starts a nested range. Returns its depth from 0, or -1 if it is not kept."""
        if not _accepts("range_push", stream, message=message, domain=domain):
            return -1
        return _note("_range_push", message, stream, domain)

    @staticmethod
    def range_pop(domain: str = "default") -> int:
        """Ends this thread's innermost pushed range. Returns its depth, or -1 if there is none."""
        if not _accepts("range_pop", domain=domain):
            return -1
        return int(_C._mstx._range_pop(encoded(domain).decode()))

    @staticmethod
    def mstx_range(
        message: str, stream: Stream | None = None, domain: str = "default"
    ) -> Callable[[Callable[_P, _T]], Callable[_P, _T]]:
        """A decorator: a range around each call."""
        return annotate(message, stream, domain).__call__
