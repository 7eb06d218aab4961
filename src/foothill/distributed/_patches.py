"""The patches that give torch.distributed the hccl backend, and `nn.DataParallel` its copies."""

from __future__ import annotations

from typing import Any

import torch

from foothill import distributed
from foothill._compat import collectives, patches
from foothill.distributed import data_parallel

PATCHES = patches.Group(patches.ON_ACTIVATION)


@PATCHES.add("torch.distributed.Backend.*")
def _add_hccl() -> None:
    """Registers the hccl backend, through PyTorch's own hook."""
    distributed.register()


@PATCHES.add("torch.distributed.is_hccl_available", "torch.distributed.reinit_process_group")
def _offer_the_vendors_calls() -> None:
    """Ascend code finds these in torch.distributed, where the vendor puts them."""
    torch.distributed.reinit_process_group = distributed.reinit_process_group  # type: ignore[attr-defined]
    torch.distributed.is_hccl_available = distributed.is_hccl_available  # type: ignore[attr-defined]


@PATCHES.add(
    "torch.distributed.nn.functional._AllGatherBase.backward",
    after="torch.distributed.nn.functional",
)
def _differentiate_all_gather(module: Any) -> None:
    """This backward refuses every backend but NCCL and XCCL. The vendor adds hccl, too."""
    original, dist = module._AllGatherBase.backward, torch.distributed

    def backward(ctx: Any, whole: torch.Tensor) -> Any:
        if dist.get_backend(ctx.group) != "hccl":
            return original(ctx, whole)
        share = whole.new_empty(len(whole) // dist.get_world_size(ctx.group), *whole.shape[1:])
        collectives.reduce_scatter_single(share, whole, group=ctx.group)
        return None, share, None

    module._AllGatherBase.backward = staticmethod(backward)


@PATCHES.add(*(f"torch._C._{primitive.__name__}" for primitive in data_parallel.PRIMITIVES))
def _copy_between_cards() -> None:
    """`nn.DataParallel` calls these, which PyTorch has for CUDA alone. The vendor sets them too."""
    for primitive in data_parallel.PRIMITIVES:
        setattr(torch._C, f"_{primitive.__name__}", primitive)
