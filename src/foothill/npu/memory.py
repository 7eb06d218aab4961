"""The caching allocators' statistics and controls, under the vendor's names."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from foothill import _C
from foothill.npu import _memory_table
from foothill.npu.devices import Device, _existing_index, _get_device_index
from foothill.npu.lifecycle import init, is_initialized
from foothill.npu.pools import MemPool, NPUPluggableAllocator, use_mem_pool  # noqa: F401
from foothill.npu.raw_memory import caching_allocator_alloc, caching_allocator_delete  # noqa: F401
from foothill.npu.snapshots import (  # noqa: F401
    _dump_snapshot,
    _record_memory_history,
    _snapshot,
    memory_snapshot,
)


def _leaves(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, int]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def memory_stats_as_nested_dict(device: Device = None) -> dict[str, Any]:
    """`memory_stats` as nested dicts. Empty until the device is initialised."""
    return _C.memory_stats(_get_device_index(device, optional=True)) if is_initialized() else {}


def memory_stats(device: Device = None) -> OrderedDict[str, int]:
    """The counters of a card's caching allocator, by keys like "allocated_bytes.all.peak".

    They count tensors only. A card's kernels also take workspace, which is not emulated.
    """
    return OrderedDict(sorted(_leaves(memory_stats_as_nested_dict(device))))


def _total(device: Device, stat: str, field: str) -> int:
    stats = memory_stats_as_nested_dict(device)
    return int(stats[stat]["all"][field]) if stats else 0


def memory_allocated(device: Device = None) -> int:
    """The bytes that tensors take on a card now."""
    return _total(device, "allocated_bytes", "current")


def max_memory_allocated(device: Device = None) -> int:
    """The peak of `memory_allocated`, since the start or `reset_peak_memory_stats`."""
    return _total(device, "allocated_bytes", "peak")


def memory_reserved(device: Device = None) -> int:
    """The bytes that the caching allocator holds on a card, in use or cached."""
    return _total(device, "reserved_bytes", "current")


def max_memory_reserved(device: Device = None) -> int:
    """The peak of `memory_reserved`, since the start or `reset_peak_memory_stats`."""
    return _total(device, "reserved_bytes", "peak")


def memory_summary(device: Device = None, abbreviated: bool = False) -> str:
    """A table of a card's memory counters, for people to read."""
    index = _existing_index(device)
    init()
    return _memory_table.table(memory_stats_as_nested_dict(index), index, abbreviated)


def reset_peak_memory_stats(device: Device = None) -> None:
    """Sets each peak of `memory_stats` to its current value."""
    _C.reset_peak_stats(_get_device_index(device, optional=True))


def reset_accumulated_memory_stats(device: Device = None) -> None:
    """Sets the running totals of `memory_stats` to zero."""
    _C.reset_accumulated_stats(_get_device_index(device, optional=True))


def _renamed(old: str, new: str) -> None:
    warnings.warn(f"torch.npu.{old} now calls torch.npu.{new}", DeprecationWarning, stacklevel=3)


def reset_max_memory_allocated(device: Device = None) -> None:
    """Deprecated: use `reset_peak_memory_stats`. It resets every peak."""
    _renamed("reset_max_memory_allocated", "reset_peak_memory_stats")
    reset_peak_memory_stats(device)


def reset_max_memory_cached(device: Device = None) -> None:
    """Deprecated: use `reset_peak_memory_stats`. It resets every peak."""
    _renamed("reset_max_memory_cached", "reset_peak_memory_stats")
    reset_peak_memory_stats(device)


def memory_cached(device: Device = None) -> int:
    """Deprecated: use `memory_reserved`."""
    _renamed("memory_cached", "memory_reserved")
    return memory_reserved(device)


def max_memory_cached(device: Device = None) -> int:
    """Deprecated: use `max_memory_reserved`."""
    _renamed("max_memory_cached", "max_memory_reserved")
    return max_memory_reserved(device)


def empty_cache() -> None:
    """Gives the allocator's unused segments back to the cards."""
    if is_initialized():
        _C.empty_cache()


def empty_virt_addr_cache() -> None:
    """Does `empty_cache`. A card would unmap its free segments, and keep their memory."""
    empty_cache()


def mem_get_info(device: Device = None) -> tuple[int, int]:
    """A card's free and total bytes. Other processes take nothing from an emulated card."""
    return _C.memory_info(_existing_index(device))


def get_per_process_memory_fraction(device: Device = None) -> float:
    """The share of a card's memory that this process may reserve."""
    init()
    return _C.memory_fraction(_get_device_index(device, optional=True))


def set_per_process_memory_fraction(fraction: float, device: Device = None) -> None:
    """Limits this process to a share of a card's memory. More is an out-of-memory error."""
    if not isinstance(fraction, float):
        raise TypeError(
            "Invalid type for fraction argument, must be `float`"
            + _C.closing_line("ERR00002 PTA invalid type")
        )
    init()
    _C.set_memory_fraction(_get_device_index(device, optional=True), fraction)


def _set_allocator_settings(settings: str) -> None:
    """Changes some keys of PYTORCH_NPU_ALLOC_CONF, such as `expandable_segments`, from now on."""
    _C.set_allocator_settings(settings)


def get_allocator_backend() -> str:
    """The name of the allocator, which is always "native"."""
    return "native"


def host_memory_stats_as_nested_dict() -> dict[str, Any]:
    """`host_memory_stats` as nested dicts."""
    return _C.host_memory_stats()


def host_memory_stats() -> OrderedDict[str, int]:
    """The counters of the allocator of pinned host memory."""
    return OrderedDict(sorted(_leaves(host_memory_stats_as_nested_dict())))


def host_empty_cache() -> None:
    """Frees the pinned host memory that is cached and unused."""
    _C.empty_host_cache()


def reset_peak_host_memory_stats() -> None:
    """Sets each peak of `host_memory_stats` to its current value."""
    _C.reset_peak_host_stats()


def reset_accumulated_host_memory_stats() -> None:
    """Sets the running totals of `host_memory_stats` to zero."""
    _C.reset_accumulated_host_stats()
