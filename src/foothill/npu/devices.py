"""Choosing a card, and asking what it is."""

from __future__ import annotations

import dataclasses
import os
import re
import warnings
from typing import Any, TypeAlias
from uuid import UUID

import torch

from foothill import _C
from foothill.npu.cann_version import _is_gte_cann_version, get_cann_version  # noqa: F401
from foothill.npu.lifecycle import init
from foothill.npu.overflow import (  # noqa: F401
    clear_npu_overflow_flag,
    get_npu_overflow_flag,
    is_support_inf_nan,
    npu_check_overflow,
)


class device:
    """Makes a card the current one inside a `with` block. A negative index changes nothing."""

    def __init__(self, device: Device) -> None:
        self.idx = _get_device_index(device, optional=True)
        self.prev_idx = -1

    def __enter__(self) -> None:
        if self.idx >= 0:
            self.prev_idx = _C._npu_getDevice()
            set_device(self.idx)

    def __exit__(self, *exception: object) -> None:
        if self.idx >= 0:
            set_device(self.prev_idx)


class device_of(device):
    """Like `device`, for the card of a tensor or storage. One elsewhere changes nothing."""

    def __init__(self, obj: torch.Tensor | torch.UntypedStorage) -> None:
        super().__init__(obj.device.index if obj.device.type == "npu" else -1)


Device: TypeAlias = torch.device | device | str | int | None


def _get_device_index(device: Any, optional: bool = False, allow_cpu: bool = False) -> int:
    """The index that a device, string or int names. With `optional`, None is the current one."""
    if isinstance(device, int):
        return device
    if isinstance(device, str):
        device = torch.device(device)
    if isinstance(device, torch.device):
        if allow_cpu and device.type == "cpu":
            return -1
        if device.type != "npu":
            raise ValueError(f"Expected a npu device, but got: {device}")
    elif device is not None and not hasattr(device, "idx"):
        raise TypeError(f"Expected a torch.device, a string or an index, but got: {device!r}")
    index: int | None = getattr(device, "idx", getattr(device, "index", None))
    if index is None and not optional:
        raise ValueError(
            f"Expected a torch.device with a specified index or an integer, but got: {device}"
        )
    return _C._npu_getDevice() if index is None else index


def _existing_index(device: Device, role: str = "device") -> int:
    """The index of a card that must exist. Initialises the device."""
    index = _get_device_index(device, optional=True)
    count = _C.device_count()
    if not 0 <= index < count:
        raise AssertionError(f"Invalid {role} id: {index}, and the device count is {count}")
    init()
    return index


def current_device() -> int:
    """The index of this thread's current card. Initialises the device."""
    init()
    return _C._npu_getDevice()


def set_device(device: Device) -> None:
    """Makes a card this thread's current one. A negative index changes nothing."""
    index = _get_device_index(device, optional=True)
    if index >= 0:
        _C._npu_setDevice(index)
        init()


def synchronize(device: Device = None) -> None:
    """Waits for every stream of a card."""
    init()
    torch.accelerator.synchronize(_get_device_index(device, optional=True))


def ipc_collect() -> None:
    """Frees memory that other processes shared. Here there is none: tensors cross as copies."""
    init()


def utilization(device: Device = None) -> int:
    """How busy a card is, in percent. The emulator runs work at once, so it is always idle."""
    _existing_index(device)
    return 0


def current_blas_handle() -> None:
    """Only warns, as on a card, which has no such handle."""
    warnings.warn("NPU does not use blas handle.", stacklevel=2)


@dataclasses.dataclass(frozen=True, repr=False)
class _NPUDeviceProperties:
    name: str
    total_memory: int
    cube_core_num: int
    vector_core_num: int
    L2_cache_size: int
    uuid: UUID
    # As on a card, CUDA's other properties exist and are None.
    major = minor = is_multi_gpu_board = is_integrated = warp_size = gcnArchName = None
    max_threads_per_multi_processor = regs_per_multiprocessor = None

    def __repr__(self) -> str:
        return (
            f"_NPUDeviceProperties(name={self.name!r}, total_memory={self.total_memory >> 20}MB, "
            f"cube_core_num={self.cube_core_num}, vector_core_num={self.vector_core_num}, "
            f"uuid={self.uuid}, L2_cache_size={self.L2_cache_size >> 20}MB)"
        )


def get_device_properties(device_name: Device = None) -> _NPUDeviceProperties:
    """A card's name, memory, cores and cache. An emulated card's UUID is its index."""
    index = _existing_index(device_name)
    chip = _C.chip()
    return _NPUDeviceProperties(
        name=chip.name,
        total_memory=chip.memory,
        cube_core_num=chip.cube_cores,
        vector_core_num=chip.vector_cores,
        L2_cache_size=chip.l2_cache,
        uuid=UUID(bytes=bytes(_C.device_uuid(index))),
    )


def get_device_name(device_name: Device = None) -> str:
    """The name of a card's chip, such as "Ascend910B2"."""
    return get_device_properties(device_name).name


def get_soc_version() -> int:
    """The vendor's number for the chip."""
    init()
    return _C.chip().soc_version


def is_bf16_supported(including_emulation: bool = False) -> bool:
    """Whether the chip computes in bfloat16. `including_emulation` has no effect."""
    init()
    return _C.chip().family.has_bfloat16


def can_device_access_peer(device_id: Device, peer_device_id: Device) -> bool:
    """Whether one card can reach another's memory. Any two emulated cards can."""
    card, peer = _existing_index(device_id), _existing_index(peer_device_id, "peer device")
    return card != peer and _C.can_access_peer(card, peer)


def get_device_capability(device: Device = None) -> tuple[int, int] | None:
    """None, as on a card, unless TORCH_NPU_DEVICE_CAPABILITY is set to `major.minor`."""
    match = re.fullmatch(r"(\d+)\.(\d+)", os.environ.get("TORCH_NPU_DEVICE_CAPABILITY", ""))
    warnings.warn(
        "An NPU has no compute capability. get_device_capability returns what "
        "TORCH_NPU_DEVICE_CAPABILITY says, as major.minor, or else None.",
        stacklevel=2,
    )
    return (int(match[1]), int(match[2])) if match else None
