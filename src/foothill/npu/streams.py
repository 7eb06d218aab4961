"""The vendor's stream and event classes, over PyTorch's generic ones."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from typing import Any

import torch

from foothill import _C
from foothill.npu.devices import Device, _get_device_index, set_device
from foothill.npu.lifecycle import init

_DEVICE_TYPE = int(torch._C._autograd.DeviceType.PrivateUse1.value)
_SYNC_DEBUG_MODES = ("default", "warn", "error")


class Stream(torch.Stream):
    """A queue of device work. A negative priority takes it from the high-priority pool.

    The emulator runs work at once, and reports any race that a card's streams would allow.
    """

    def __new__(cls, device: Device = None, priority: int = 0, **kwargs: int) -> Stream:
        """Takes a stream from a card's pool. Other keywords name a stream that exists."""
        init()
        new: Any = super().__new__
        kwargs.pop("is_sync_launch", None)  # As `SyncLaunchStream`.
        if kwargs:
            named: Stream = new(cls, **kwargs)
            _C.stream_handle(named)  # It refuses a stream that does not exist.
            return named
        card = torch.device("npu", _C.checked_device(_get_device_index(device, optional=True)))
        return new(cls, card, priority=priority)  # type: ignore[no-any-return]

    @property
    def npu_stream(self) -> int:
        """The driver's handle for the stream, as a number."""
        return _C.stream_handle(self)

    def record_event(self, event: torch.Event | None = None) -> torch.Event:
        """Records an event, by default a new one, after the stream's work so far."""
        event = Event() if event is None else event
        event.record(self)
        return event

    def __repr__(self) -> str:
        where = f"device={self.device} npu_stream={self.npu_stream:#x}"
        return f"<torch_npu.npu.Stream {where} stream_id={self.stream_id}>"


class SyncLaunchStream(Stream):
    """A stream whose work a card launches at once, without its task queue. Here all streams do."""


class Event(torch.Event):
    """A point in a stream's work, for other streams and the host to wait for."""

    def __new__(
        cls, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> Event:
        """Makes an event. `interprocess` is not implemented."""
        if interprocess:
            raise NotImplementedError("foothill does not implement events between processes")
        new: Any = super().__new__
        return new(cls, "npu", enable_timing=enable_timing, blocking=blocking)  # type: ignore[no-any-return]

    def elapsed_time(self, end_event: torch.Event) -> float:
        """Milliseconds of host time between the two recordings. It says nothing about a card."""
        if isinstance(end_event, torch.Event) and not (self.event_id and end_event.event_id):
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        return _C.elapsed_time(self, end_event)  # The inherited method refuses subclasses.

    def recorded_time(self) -> int:
        """When the event was recorded, in microseconds of the host's clock."""
        origin, microseconds = _clock_origin(self.device.index)
        return microseconds + round(origin.elapsed_time(self) * 1000)

    @property
    def npu_event(self) -> int:
        """The driver's handle for the event, as a number. It is 0 until the event is recorded."""
        return self.event_id

    def __repr__(self) -> str:
        handle = f"{self.npu_event:#x}" if self.npu_event else "uninitialized"
        return f"<torch_npu.npu.Event {handle}>"


@functools.cache
def _clock_origin(card: int) -> tuple[Event, int]:
    """An event of a known time, since the driver tells only the time between two."""
    event = Event(enable_timing=True)
    event.record(default_stream(card))
    return event, time.time_ns() // 1000


class ExternalEvent:
    """An event that a stream may wait for before it is recorded, also inside a captured graph.

    The stream's later work queues until another stream records the event. If the host waits for
    that work and nobody records it, that is a `RuntimeError`.
    """

    def __init__(self) -> None:
        init()
        self._event = _C.ExternalEvent()

    def record(self, stream: torch.Stream | None = None) -> None:
        """Lets one wait pass, once the stream's work so far is done."""
        self._event.record(current_stream() if stream is None else stream)

    def wait(self, stream: torch.Stream | None = None) -> None:
        """Holds the stream's later work back until a `record`, and then clears the event."""
        self._event.block(current_stream() if stream is None else stream)

    def reset(self, stream: torch.Stream | None = None) -> None:
        """Does nothing, as on a card with a current CANN: `wait` has cleared the event."""


def _launch_host_func(op_stream: torch.Stream, fn: Callable[[Any], object], user_data: Any) -> None:
    """Calls `fn(user_data)` when the stream gets here, or in each replay of a capture."""
    _C._launch_host_func(op_stream, fn, user_data)


def _subscribe_report(op_stream: torch.Stream) -> None:
    """Has no effect: a host function needs no thread of its own here."""


def _unsubscribe_report(op_stream: torch.Stream) -> None:
    """Has no effect, like `_subscribe_report`."""


def _stream(index: int, stream_id: int) -> Stream:
    init()
    new: Any = torch.Stream.__new__
    return new(Stream, stream_id=stream_id, device_index=index, device_type=_DEVICE_TYPE)  # type: ignore[no-any-return]


def current_stream(device: Device = None) -> Stream:
    """The stream that this thread's ops on a card go to."""
    index = _C.checked_device(_get_device_index(device, optional=True))
    return _stream(index, _C.current_stream_id(index))


def default_stream(device: Device = None) -> Stream:
    """The stream that is current on a card at first."""
    return _stream(_C.checked_device(_get_device_index(device, optional=True)), 0)


def set_stream(stream: torch.Stream | None) -> None:
    """Makes the stream, and its card, the current ones."""
    if stream is not None:
        torch.accelerator.set_stream(stream)


class StreamContext:
    """Does `set_stream` for the length of a `with` block. None changes nothing."""

    def __init__(self, stream_ctx: torch.Stream | None) -> None:
        self.stream = stream_ctx
        self._outer: list[tuple[int, Stream]] = []

    def __enter__(self) -> None:
        if self.stream is not None:
            outer = _C._npu_getDevice(), current_stream(self.stream.device)
            set_stream(self.stream)
            self._outer.append(outer)

    def __exit__(self, *exception: object) -> None:
        if self.stream is not None:
            index, stream = self._outer.pop()
            set_stream(stream)
            set_device(index)


def stream(stream: torch.Stream | None) -> StreamContext:
    """Makes a stream, and its card, current inside a `with` block. None changes nothing."""
    return StreamContext(stream)


def erase_stream(tensor: torch.Tensor, stream: torch.Stream) -> None:
    """Undoes `record_stream`, so that the tensor's memory can be reused as soon as it is freed."""
    _C.erase_stream(tensor, stream)


def set_sync_debug_mode(debug_mode: int | str) -> None:
    """Warns ("warn", 1) or raises ("error", 2) when an op or a copy makes the host wait."""
    if isinstance(debug_mode, str):
        if debug_mode not in _SYNC_DEBUG_MODES:
            raise RuntimeError(
                "invalid value of debug_mode, expected one of `default`, `warn`, `error`"
            )
        debug_mode = _SYNC_DEBUG_MODES.index(debug_mode)
    _C.set_sync_debug_mode(debug_mode)


def get_sync_debug_mode() -> int:
    """The mode of `set_sync_debug_mode`, as 0, 1 or 2."""
    return _C.sync_debug_mode()
