"""The hccl backend's place in torch.distributed, and the vendor's own calls."""

from __future__ import annotations

import atexit
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.distributed_c10d import _get_default_group, _rank_not_in_group

from foothill import _C
from foothill.distributed import rendezvous

ProcessGroupHCCL = _C._distributed_c10d.ProcessGroupHCCL


def register() -> None:
    """Adds hccl to torch.distributed. Turning the device on does this."""
    _C.connect_hccl_with(rendezvous.connect)
    dist.Backend.register_backend("hccl", _create, extended_api=True, devices=["npu"])
    atexit.register(_C.close_hccl_groups)


def is_hccl_available() -> bool:
    """Whether the hccl backend is registered, as it is whenever the device is on."""
    return "hccl" in dist.Backend.backend_list


def all_gather_into_tensor_uneven(
    output: torch.Tensor,
    input: torch.Tensor,
    output_split_sizes: list[int] | None = None,
    group: dist.ProcessGroup | None = None,
    async_op: bool = False,
) -> dist.Work | None:
    """As `all_gather_into_tensor`, but rank i has `output_split_sizes[i]` rows to give."""
    if _rank_not_in_group(group):
        return None
    work = _backend_of(group).all_gather_into_tensor_uneven(output, input, output_split_sizes or [])
    return _wait_unless_async(work, async_op)


def reduce_scatter_tensor_uneven(
    output: torch.Tensor,
    input: torch.Tensor,
    input_split_sizes: list[int] | None = None,
    op: Any = dist.ReduceOp.SUM,
    group: dist.ProcessGroup | None = None,
    async_op: bool = False,
) -> dist.Work | None:
    """As `reduce_scatter_tensor`, but rank i gets `input_split_sizes[i]` rows."""
    if _rank_not_in_group(group):
        return None
    options = torch._C._distributed_c10d.ReduceScatterOptions()
    options.reduceOp = op
    backend = _backend_of(group)
    work = backend.reduce_scatter_tensor_uneven(output, input, input_split_sizes or [], options)
    return _wait_unless_async(work, async_op)


def reinit_process_group(
    group: dist.ProcessGroup | None = None, rebuild_link: bool = True
) -> dist.ProcessGroup | None:
    """Makes a group that has failed usable again. All its ranks must call it.

    Its next call connects them anew. Without `rebuild_link` a card resumes groups that
    `stop_device` has suspended, and nothing happens here.
    """
    if not rebuild_link:
        return None
    group = group or _get_default_group()
    if "hccl" in dist.get_backend(group):
        _backend_of(group).abort_hccl_comm("reinit")
    return group


def _create(given: Any, options: Any) -> Any:
    # Scripts that come from CUDA pass NCCL's options, which the vendor ignores too.
    if not isinstance(options, ProcessGroupHCCL.Options):
        options = ProcessGroupHCCL.Options()
    options._timeout = given.timeout
    options.global_ranks_in_group = given.global_ranks_in_group
    options.group_id = given.group_id
    return ProcessGroupHCCL(given.store, given.group_rank, given.group_size, options)


def _backend_of(group: dist.ProcessGroup | None) -> Any:
    backend = (group or _get_default_group())._get_backend(torch.device("npu"))
    return getattr(backend, "wrapped_pg", backend)  # TORCH_DISTRIBUTED_DEBUG=DETAIL wraps it.


def _wait_unless_async(work: dist.Work | None, async_op: bool) -> dist.Work | None:
    if async_op or work is None:
        return work
    work.wait()
    return None
