"""What becomes `torch_npu.utils`. Source: Ascend/pytorch, torch_npu/utils/."""

from foothill.npu.cann_version import get_cann_version
from foothill.utils import collect_env as collect_env
from foothill.utils import flops_count as flops_count
from foothill.utils.affinity import reset_thread_affinity, set_thread_affinity
from foothill.utils.asd_detector import register_asd_hook, set_asd_loss_scale
from foothill.utils.combine_tensors import (
    get_part_combined_tensor,
    is_combined_tensor_valid,
    npu_combine_tensors,
)
from foothill.utils.flops_count import FlopsCounter
from foothill.utils.serialization import save_async

__all__ = [
    "FlopsCounter",
    "get_cann_version",
    "get_part_combined_tensor",
    "is_combined_tensor_valid",
    "npu_combine_tensors",
    "register_asd_hook",
    "reset_thread_affinity",
    "save_async",
    "set_asd_loss_scale",
    "set_thread_affinity",
]
