"""The vendor's ops on DTensors. Each call is split as its definition's sharding rules allow."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from foothill.ops import definitions
from foothill.ops.dtensor import ring_attention, splitting
from foothill.ops.dtensor.call import Call

# The ops that have a strategy on a card, with the private ones that stand for them here. DTensor
# refuses the others, as it does there.
# Source: Ascend/pytorch, torch_npu/distributed/tensor/.
OPS = frozenset(
    {
        *("npu_fusion_attention", "npu_fusion_attention_grad"),
        *("npu_fusion_attention_v3", "npu_fusion_attention_grad_v3"),
        *("_npu_seeded_attention", "_npu_seeded_attention_grad"),
        *("npu_rms_norm", "npu_rms_norm_backward", "npu_add_rms_norm"),
        *("npu_rotary_mul", "npu_rotary_mul_backward"),
        *("npu_swiglu", "npu_swiglu_backward"),
        *("fast_gelu", "npu_fast_gelu", "npu_fast_gelu_backward"),
        *("npu_cross_entropy_loss", "npu_cross_entropy_loss_backward"),
        *("npu_moe_token_permute", "npu_moe_token_permute_grad_v2"),
        *("npu_moe_token_unpermute", "npu_moe_token_unpermute_grad"),
        *("npu_grouped_matmul", "npu_grouped_matmul_add_"),
        *("npu_all_gather_base_mm", "npu_mm_reduce_scatter_base"),
        "npu_apply_adam_w",
    }
)


def handlers() -> dict[Any, Callable[..., Any]]:
    """By overload, what DTensor's dispatcher calls in place of its own propagation."""
    return {
        definition.kernel_op: functools.partial(_handle, definition)
        for definition in definitions.every()
        if definition.name in OPS and definition.has_sharding
    }


def _handle(
    definition: definitions.Definition, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    call = Call(definition, args, kwargs)
    return ring_attention.run(call) if ring_attention.takes(call) else splitting.run(call)
