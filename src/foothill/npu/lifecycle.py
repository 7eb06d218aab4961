"""Initialising the device on first use, as PyTorch expects of a device module."""

from __future__ import annotations

from collections.abc import Callable

from foothill import _C

_queued_calls: list[Callable[[], object]] = []


def is_initialized() -> bool:
    """Whether this process has used the device. Asking does not initialise it."""
    return _C.is_initialized()


def _is_in_bad_fork() -> bool:
    """Whether this process was forked after the device's first use, and so cannot use it."""
    return _C.in_bad_fork()


def init() -> None:
    """Initialises the device, which any use of it also does. A later fork cannot use it."""
    _C._npu_init()
    while _queued_calls:
        _queued_calls.pop(0)()


def _lazy_call(cb: Callable[[], object]) -> None:
    """Calls `cb` now if the device is initialised, and otherwise from `init`."""
    if is_initialized():
        cb()
    else:
        _queued_calls.append(cb)
