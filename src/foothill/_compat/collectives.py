"""The collectives that PyTorch 2.13 renamed, by one name on every version."""

from __future__ import annotations

from typing import Any

import torch.distributed as dist

from foothill._compat import versions

_RENAMED = versions.installed() >= (2, 13)

all_gather_single = dist.all_gather_single if _RENAMED else dist.all_gather_into_tensor
reduce_scatter_single = dist.reduce_scatter_single if _RENAMED else dist.reduce_scatter_tensor


def functional_collective(name: str) -> Any:
    """The functional form of "all_gather" or "reduce_scatter"."""
    from torch.distributed import _functional_collectives

    return getattr(_functional_collectives, f"{name}_single" if _RENAMED else f"{name}_tensor")
