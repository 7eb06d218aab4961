"""The caching allocators' statistics and controls, under the vendor's names."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import torch

from foothill import _C
from foothill.npu.devices import Device, _existing_index, _get_device_index
from foothill.npu.lifecycle import init, is_initialized

_SUMMARY_ROWS = {
    "allocated_bytes": "Allocated memory",
    "active_bytes": "Active memory",
    "reserved_bytes": "NPU reserved memory",
    "inactive_split_bytes": "Non-releasable memory",
    "allocation": "Allocations",
    "segment": "NPU reserved segments",
}


def _leaves(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, int]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def memory_stats_as_nested_dict(device: Device = None) -> dict[str, Any]:
    """Empty until the device is initialised."""
    return _C.memory_stats(_get_device_index(device, optional=True)) if is_initialized() else {}


def memory_stats(device: Device = None) -> OrderedDict[str, int]:
    return OrderedDict(sorted(_leaves(memory_stats_as_nested_dict(device))))


def _total(device: Device, stat: str, field: str) -> int:
    stats = memory_stats_as_nested_dict(device)
    return int(stats[stat]["all"][field]) if stats else 0


def memory_allocated(device: Device = None) -> int:
    return _total(device, "allocated_bytes", "current")


def max_memory_allocated(device: Device = None) -> int:
    return _total(device, "allocated_bytes", "peak")


def memory_reserved(device: Device = None) -> int:
    return _total(device, "reserved_bytes", "current")


def max_memory_reserved(device: Device = None) -> int:
    return _total(device, "reserved_bytes", "peak")


def memory_summary(device: Device = None, abbreviated: bool = False) -> str:
    index = _existing_index(device)
    stats = memory_stats_as_nested_dict(index)
    lines = [
        f"NPU memory summary, device ID {index}: "
        f"{stats['num_ooms']} out of memory, {stats['num_alloc_retries']} retries",
        f"{'':<24}{'current':>16}{'peak':>16}{'allocated':>16}{'freed':>16}",
    ]
    for stat, title in _SUMMARY_ROWS.items():
        for pool in ["all"] if abbreviated else ["all", "large_pool", "small_pool"]:
            label = title if pool == "all" else f"  {pool.replace('_', ' ')}"
            lines.append(f"{label:<24}" + "".join(f"{n:>16,}" for n in stats[stat][pool].values()))
    return "\n".join(lines) + "\n"


def reset_peak_memory_stats(device: Device = None) -> None:
    torch.accelerator.reset_peak_memory_stats(_get_device_index(device, optional=True))


def reset_accumulated_memory_stats(device: Device = None) -> None:
    torch.accelerator.reset_accumulated_memory_stats(_get_device_index(device, optional=True))


def _renamed(old: str, new: str) -> None:
    warnings.warn(f"torch.npu.{old} now calls torch.npu.{new}", DeprecationWarning, stacklevel=3)


def reset_max_memory_allocated(device: Device = None) -> None:
    _renamed("reset_max_memory_allocated", "reset_peak_memory_stats")
    reset_peak_memory_stats(device)


def reset_max_memory_cached(device: Device = None) -> None:
    _renamed("reset_max_memory_cached", "reset_peak_memory_stats")
    reset_peak_memory_stats(device)


def memory_cached(device: Device = None) -> int:
    _renamed("memory_cached", "memory_reserved")
    return memory_reserved(device)


def max_memory_cached(device: Device = None) -> int:
    _renamed("max_memory_cached", "max_memory_reserved")
    return max_memory_reserved(device)


def empty_cache() -> None:
    torch.accelerator.empty_cache()


def mem_get_info(device: Device = None) -> tuple[int, int]:
    """The card's free and total bytes."""
    return torch.accelerator.get_memory_info(_existing_index(device))


def get_per_process_memory_fraction(device: Device = None) -> float:
    init()
    return _C.memory_fraction(_get_device_index(device, optional=True))


def set_per_process_memory_fraction(fraction: float, device: Device = None) -> None:
    if not isinstance(fraction, float):
        raise TypeError("Invalid type for fraction argument, must be `float`")
    init()
    _C.set_memory_fraction(_get_device_index(device, optional=True), fraction)


def get_allocator_backend() -> str:
    return "native"


def host_memory_stats_as_nested_dict() -> dict[str, Any]:
    return _C.host_memory_stats()


def host_memory_stats() -> OrderedDict[str, int]:
    return OrderedDict(sorted(_leaves(host_memory_stats_as_nested_dict())))


def host_empty_cache() -> None:
    _C.empty_host_cache()


def reset_peak_host_memory_stats() -> None:
    _C.reset_peak_host_stats()


def reset_accumulated_host_memory_stats() -> None:
    _C.reset_accumulated_host_stats()
