"""What becomes `torch.npu` and `torch_npu.npu`."""

from __future__ import annotations

import os

import torch

# As on a card, the switches for attention are PyTorch's own, which all devices share.
from torch.backends.cuda import (
    enable_flash_sdp,
    enable_math_sdp,
    enable_mem_efficient_sdp,
    flash_sdp_enabled,
    math_sdp_enabled,
    mem_efficient_sdp_enabled,
    sdp_kernel,
)

from foothill import _C
from foothill.npu.amp import (
    get_amp_supported_dtype,
    get_autocast_dtype,
    is_autocast_enabled,
    set_autocast_dtype,
    set_autocast_enabled,
)
from foothill.npu.determinism import (
    _get_deterministic_level,
    disable_deterministic_with_backward,
    enable_deterministic_with_backward,
    set_deterministic_level,
)
from foothill.npu.devices import (
    _get_device_index,
    can_device_access_peer,
    current_blas_handle,
    current_device,
    device,
    device_of,
    get_device_capability,
    get_device_name,
    get_device_properties,
    get_soc_version,
    ipc_collect,
    is_bf16_supported,
    set_device,
    synchronize,
    utilization,
)
from foothill.npu.external_streams import ExternalStream, npurt
from foothill.npu.graphed_callables import make_graphed_callables
from foothill.npu.graphs import (
    NPUGraph,
    graph,
    graph_pool_handle,
    graph_task_group_begin,
    graph_task_group_end,
    graph_task_update_begin,
    graph_task_update_end,
    is_current_stream_capturing,
    super_kernel_scope_begin,
    super_kernel_scope_end,
)
from foothill.npu.legacy_types import (
    BFloat16Storage,
    BFloat16Tensor,
    BoolStorage,
    BoolTensor,
    ByteStorage,
    ByteTensor,
    CharStorage,
    CharTensor,
    DoubleStorage,
    DoubleTensor,
    FloatStorage,
    FloatTensor,
    HalfStorage,
    HalfTensor,
    IntStorage,
    IntTensor,
    LongStorage,
    LongTensor,
    ShortStorage,
    ShortTensor,
)
from foothill.npu.lifecycle import _is_in_bad_fork, _lazy_call, init, is_initialized
from foothill.npu.memory import (
    empty_cache,
    empty_virt_addr_cache,
    get_allocator_backend,
    get_per_process_memory_fraction,
    host_empty_cache,
    host_memory_stats,
    host_memory_stats_as_nested_dict,
    max_memory_allocated,
    max_memory_cached,
    max_memory_reserved,
    mem_get_info,
    memory_allocated,
    memory_cached,
    memory_reserved,
    memory_stats,
    memory_stats_as_nested_dict,
    memory_summary,
    reset_accumulated_host_memory_stats,
    reset_accumulated_memory_stats,
    reset_max_memory_allocated,
    reset_max_memory_cached,
    reset_peak_host_memory_stats,
    reset_peak_memory_stats,
    set_per_process_memory_fraction,
)
from foothill.npu.mstx import mstx
from foothill.npu.overflow import clear_npu_overflow_flag, get_npu_overflow_flag
from foothill.npu.pools import MemPool, NPUPluggableAllocator, use_mem_pool
from foothill.npu.random import (
    _get_rng_state_offset,
    _set_rng_state_offset,
    get_rng_state,
    get_rng_state_all,
    initial_seed,
    manual_seed,
    manual_seed_all,
    seed,
    seed_all,
    set_rng_state,
    set_rng_state_all,
)
from foothill.npu.raw_memory import caching_allocator_alloc, caching_allocator_delete
from foothill.npu.snapshots import memory_snapshot
from foothill.npu.streams import (
    Event,
    ExternalEvent,
    Stream,
    StreamContext,
    SyncLaunchStream,
    _launch_host_func,
    _subscribe_report,
    _unsubscribe_report,
    current_stream,
    default_stream,
    get_sync_debug_mode,
    set_stream,
    set_sync_debug_mode,
    stream,
)
from foothill.npu.tuning import (
    CubeMathType,
    aclnn,
    are_compatible_impl_enabled,
    backends,
    config,
    conv,
    get_device_limit,
    get_mm_bmm_format_nd,
    get_stream_limit,
    is_jit_compile_false,
    matmul,
    preferred_linalg_library,
    reset_stream_limit,
    set_compile_mode,
    set_device_limit,
    set_mm_bmm_format_nd,
    set_op_timeout_ms,
    set_option,
    set_stream_limit,
    use_compatible_impl,
)

__all__ = [
    "BFloat16Storage",
    "BFloat16Tensor",
    "BoolStorage",
    "BoolTensor",
    "ByteStorage",
    "ByteTensor",
    "CharStorage",
    "CharTensor",
    "CubeMathType",
    "DoubleStorage",
    "DoubleTensor",
    "Event",
    "ExternalEvent",
    "ExternalStream",
    "FloatStorage",
    "FloatTensor",
    "HalfStorage",
    "HalfTensor",
    "IntStorage",
    "IntTensor",
    "LongStorage",
    "LongTensor",
    "MemPool",
    "NPUGraph",
    "NPUPluggableAllocator",
    "ShortStorage",
    "ShortTensor",
    "Stream",
    "StreamContext",
    "SyncLaunchStream",
    "_get_deterministic_level",
    "_get_device_index",
    "_get_rng_state_offset",
    "_is_in_bad_fork",
    "_launch_host_func",
    "_lazy_call",
    "_set_rng_state_offset",
    "_subscribe_report",
    "_unsubscribe_report",
    "aclnn",
    "are_compatible_impl_enabled",
    "backends",
    "caching_allocator_alloc",
    "caching_allocator_delete",
    "can_device_access_peer",
    "clear_npu_overflow_flag",
    "config",
    "conv",
    "current_blas_handle",
    "current_device",
    "current_stream",
    "default_stream",
    "device",
    "device_count",
    "device_of",
    "disable_deterministic_with_backward",
    "empty_cache",
    "empty_virt_addr_cache",
    "enable_deterministic_with_backward",
    "enable_flash_sdp",
    "enable_math_sdp",
    "enable_mem_efficient_sdp",
    "flash_sdp_enabled",
    "get_allocator_backend",
    "get_amp_supported_dtype",
    "get_autocast_dtype",
    "get_device_capability",
    "get_device_limit",
    "get_device_name",
    "get_device_properties",
    "get_mm_bmm_format_nd",
    "get_npu_overflow_flag",
    "get_per_process_memory_fraction",
    "get_rng_state",
    "get_rng_state_all",
    "get_soc_version",
    "get_stream_limit",
    "get_sync_debug_mode",
    "graph",
    "graph_pool_handle",
    "graph_task_group_begin",
    "graph_task_group_end",
    "graph_task_update_begin",
    "graph_task_update_end",
    "host_empty_cache",
    "host_memory_stats",
    "host_memory_stats_as_nested_dict",
    "init",
    "initial_seed",
    "ipc_collect",
    "is_autocast_enabled",
    "is_available",
    "is_bf16_supported",
    "is_current_stream_capturing",
    "is_initialized",
    "is_jit_compile_false",
    "make_graphed_callables",
    "manual_seed",
    "manual_seed_all",
    "math_sdp_enabled",
    "matmul",
    "max_memory_allocated",
    "max_memory_cached",
    "max_memory_reserved",
    "mem_efficient_sdp_enabled",
    "mem_get_info",
    "memory_allocated",
    "memory_cached",
    "memory_reserved",
    "memory_snapshot",
    "memory_stats",
    "memory_stats_as_nested_dict",
    "memory_summary",
    "mstx",
    "npurt",
    "preferred_linalg_library",
    "reset_accumulated_host_memory_stats",
    "reset_accumulated_memory_stats",
    "reset_max_memory_allocated",
    "reset_max_memory_cached",
    "reset_peak_host_memory_stats",
    "reset_peak_memory_stats",
    "reset_stream_limit",
    "sdp_kernel",
    "seed",
    "seed_all",
    "set_autocast_dtype",
    "set_autocast_enabled",
    "set_compile_mode",
    "set_deterministic_level",
    "set_device",
    "set_device_limit",
    "set_mm_bmm_format_nd",
    "set_op_timeout_ms",
    "set_option",
    "set_per_process_memory_fraction",
    "set_rng_state",
    "set_rng_state_all",
    "set_stream",
    "set_stream_limit",
    "set_sync_debug_mode",
    "stream",
    "super_kernel_scope_begin",
    "super_kernel_scope_end",
    "synchronize",
    "use_compatible_impl",
    "use_mem_pool",
    "utilization",
]

_lazy_init = init
_task_count = _C.task_count


# These two live here so that a mock of `torch.npu.device_count` reaches `is_available`.
def device_count() -> int:
    """The visible cards, as the HAL counts them. Does not initialise the device."""
    return _C.device_count()


def is_available() -> bool:
    """Whether a card is visible. Does not initialise the device, so a later fork can use it."""
    if not hasattr(_C, "_npu_setDevice"):
        return False
    if os.environ.get("PYTORCH_HAL_BASED_NPU_CHECK") == "1":
        return device_count() > 0
    return _C._npu_getDeviceCount() > 0


def __getattr__(name: str) -> bool | tuple[torch.Generator, ...]:
    if name == "_initialized":  # Without it, torch.utils.checkpoint skips the device's generator.
        return is_initialized()
    if name == "default_generators":
        count = _C._npu_getDeviceCount() if is_initialized() else 0
        return tuple(_C.default_generator(index) for index in range(count))
    raise AttributeError(name)  # foothill._base.missing writes the message.
