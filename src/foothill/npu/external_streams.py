"""Streams that another library made, and the few calls of CANN's runtime that `npurt` exposes.

Source: Ascend/pytorch, torch_npu/csrc/npu/npurt.cpp and core/npu/NPUStream.cpp.
"""

from __future__ import annotations

import ctypes
import os
from typing import Any

import torch

from foothill import _C
from foothill.npu.devices import Device, _existing_index
from foothill.npu.lifecycle import init
from foothill.npu.streams import Stream

_SUCCESS, _INVALID_PARAMETER = 0, 100000

_created: dict[int, torch.Stream] = {}
_registered: set[int] = set()


class ExternalStream(Stream):
    """The stream behind a handle from `npurt().npuStreamCreate`. Its maker must wait for it."""

    def __new__(cls, stream_ptr: int, device: Device = None, **kwargs: Any) -> ExternalStream:
        """Wraps the handle, which must be one of that card's."""
        found = _created.get(stream_ptr)
        if found is None or found.device_index != _existing_index(device):
            raise RuntimeError(
                f"{stream_ptr:#x} is no stream that npurt().npuStreamCreate has made on this card"
            )
        names = ("stream_id", "device_index", "device_type")
        return super().__new__(cls, **{name: getattr(found, name) for name in names})  # type: ignore[return-value]

    @property
    def npu_stream(self) -> int:
        """The handle. A card refuses to give it if each stream has a task queue of its own."""
        if os.environ.get("PER_STREAM_QUEUE") == "1":
            _C.refuse(
                "ExternalStream.npu_stream",
                "External NPU stream is not supported in NPUStream::stream() with per-stream task "
                "queue.",
            )
        return super().npu_stream

    def synchronize(self) -> None:
        """A card refuses this."""
        _C.refuse(
            "ExternalStream.synchronize",
            "External NPU stream is not supported in NPUStream::synchronize. The caller is "
            "responsible for synchronization of external streams.",
        )
        super().synchronize()

    def query(self) -> bool:
        """A card refuses this."""
        _C.refuse(
            "ExternalStream.query",
            "Cannot query external NPU stream status. The caller must track stream completion "
            "externally.",
        )
        return super().query()


class _Runtime:
    """Each function returns CANN's status, which is 0 for success."""

    @staticmethod
    def npuStreamCreate(address: int) -> int:
        """Makes a stream on the current card, and writes its handle to the address."""
        if not address:
            return _INVALID_PARAMETER
        stream = _C.create_external_stream()
        handle = _C.stream_handle(stream)
        _created[handle] = stream
        ctypes.c_void_p.from_address(address).value = handle
        return _SUCCESS

    @staticmethod
    def npuStreamDestroy(handle: int) -> int:
        """Gives such a stream up."""
        if handle not in _created:
            return _INVALID_PARAMETER
        _C.destroy_external_stream(_created.pop(handle))
        return _SUCCESS

    @staticmethod
    def npuHostRegister(address: int, size: int, flags: int) -> int:
        """Pins host memory on a card. Here copies go on treating it as pageable."""
        if not address or size <= 0:
            return _INVALID_PARAMETER
        _registered.add(address)
        return _SUCCESS

    @staticmethod
    def npuHostUnregister(address: int) -> int:
        """Undoes `npuHostRegister`."""
        if address not in _registered:
            return _INVALID_PARAMETER
        _registered.remove(address)
        return _SUCCESS


def npurt() -> type[_Runtime]:
    """The counterpart of `torch.cuda.cudart()`. It initialises the device."""
    init()
    return _Runtime
