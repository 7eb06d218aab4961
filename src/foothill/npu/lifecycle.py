"""Initialising the device on first use, as PyTorch expects of a device module."""

from __future__ import annotations

from collections.abc import Callable

from foothill import _C

_queued_calls: list[Callable[[], object]] = []


def is_initialized() -> bool:
    return _C.is_initialized()


def _is_in_bad_fork() -> bool:
    return _C.in_bad_fork()


def init() -> None:
    """Initialises the device, which any use of it also does. A later fork cannot use it."""
    _C._npu_init()
    while _queued_calls:
        _queued_calls.pop(0)()


def _lazy_call(cb: Callable[[], object]) -> None:
    if is_initialized():
        cb()
    else:
        _queued_calls.append(cb)
