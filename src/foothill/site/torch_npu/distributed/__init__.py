import importlib
import sys
from types import ModuleType

from torch._C._distributed_c10d import _make_nccl_premul_sum as _make_hccl_premul_sum
from torch.distributed import is_available

from foothill import distributed as distributed_c10d
from foothill.distributed import (
    all_gather_into_tensor_uneven,
    is_hccl_available,
    reduce_scatter_tensor_uneven,
    reinit_process_group,
)

__all__ = [
    "_make_hccl_premul_sum",
    "all_gather_into_tensor_uneven",
    "is_available",
    "is_hccl_available",
    "reduce_scatter_tensor_uneven",
    "reinit_process_group",
]

sys.modules[f"{__name__}.distributed_c10d"] = distributed_c10d


def __getattr__(name: str) -> ModuleType:
    if name == "tensor":  # The vendor's package imports it at once, which takes a second.
        return importlib.import_module(f"{__name__}.tensor")
    raise AttributeError(name)  # foothill._base.missing writes the message.
