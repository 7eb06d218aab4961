"""Context parallel: attention over a sequence that is split among ranks, by PyTorch's ring.

Source: Ascend/pytorch, torch_npu/distributed/tensor/experimental/_context_parallel/.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.distributed.tensor import DTensor, Replicate, Shard

from foothill._compat import context_parallel
from foothill.ops.dtensor.call import Call

_FORWARD, _BACKWARD = "npu_fusion_attention_v3", "npu_fusion_attention_grad_v3"
_BY_SEQUENCE = (Shard(2),)
_OPERANDS = ("query", "key", "value")
_UNSUPPORTED = ("pse", "padding_mask", "prefix", "actual_seq_qlen", "actual_seq_kvlen", "sink")
_CAUSAL_MODES = (1, 2, 3)
_CAUSAL_FROM_TOP_LEFT = 2
_CAUSAL_MASK_SIDE = 2048


def takes(call: Call) -> bool:
    """Whether this is attention while PyTorch's context parallel is on."""
    return call.definition.name in (_FORWARD, _BACKWARD) and context_parallel.is_on()


def run(call: Call) -> tuple[Any, ...]:
    """The results of the op, or of its gradient, as DTensors."""
    _refuse_what_the_card_does(call)
    return _forward(call) if call.definition.name == _FORWARD else _backward(call)


def _refuse_what_the_card_does(call: Call) -> None:
    given, start = call.arguments, f"{call.definition.name} in NPU context parallel"
    if given["input_layout"].upper() != "BNSD":
        raise NotImplementedError(
            f"{start} supports BNSD q/k/v only, got input_layout={given['input_layout']!r}"
        )
    if unsupported := [name for name in _UNSUPPORTED if given[name] not in (None, [])]:
        raise NotImplementedError(f"{start} does not support {', '.join(unsupported)} yet.")
    if given["sparse_mode"] not in (0, *_CAUSAL_MODES):
        raise NotImplementedError(
            f"{start} currently supports only full attention and causal sparse modes 1/2/3, got "
            f"sparse_mode={given['sparse_mode']!r}."
        )
    if given["atten_mask"] is not None and given["sparse_mode"] not in _CAUSAL_MODES:
        raise NotImplementedError(f"{start} does not support arbitrary atten_mask yet.")


def _step_settings(call: Call, query: torch.Tensor, is_causal: bool) -> dict[str, Any]:
    """The arguments of one step, as `scaled_dot_product_attention` would pass them."""
    settings = {name: call.arguments[name] for name in ("head_num", "input_layout", "keep_prob")}
    if is_causal:  # Only its shape is read: see Note [Attention for SDPA].
        mask = query.new_empty(_CAUSAL_MASK_SIDE, _CAUSAL_MASK_SIDE, dtype=torch.bool)
        settings |= {"atten_mask": mask, "sparse_mode": _CAUSAL_FROM_TOP_LEFT}
    return settings | {"softmax_layout": "sdpa"}


def _statistics(log_sums: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """A maximum and a sum for each row, eight times over, that together give its log-sum-exp."""
    maxima = log_sums.unsqueeze(3).repeat(1, 1, 1, 8)
    return maxima, torch.ones_like(maxima)


def _local(call: Call, name: str) -> torch.Tensor:
    tensor = call.arguments[name]
    return call.local_part(tensor, _BY_SEQUENCE) if isinstance(tensor, DTensor) else tensor


def _by_sequence(call: Call, local: torch.Tensor) -> DTensor:
    batch, heads, tokens, width = local.shape
    shape = batch, heads, tokens * call.mesh.size(), width
    return call.whole(local.contiguous(), _BY_SEQUENCE, shape)


def _forward(call: Call) -> tuple[Any, ...]:
    seeds = []

    def step(*operands: torch.Tensor, is_causal: bool) -> tuple[torch.Tensor, torch.Tensor]:
        settings = _step_settings(call, operands[0], is_causal)
        result, maxima, sums, _, seed, _ = call.definition.kernel_op(
            *operands, scale=call.arguments["scale"], **settings
        )
        seeds.append(seed)
        return result, maxima[..., 0] + sums[..., 0].log()

    result, log_sums = context_parallel.ring_attention(
        call.mesh,
        step,
        *(_local(call, name) for name in _OPERANDS),
        is_causal=call.arguments["sparse_mode"] in _CAUSAL_MODES,
    )
    # Each step has drawn its own dropout, so backward gets a seed for each.
    rest = result.new_empty(0), torch.cat(seeds), seeds[0].new_zeros(1)
    return (
        *(_by_sequence(call, each) for each in (result, *_statistics(log_sums))),
        *(call.whole(each, [Replicate()], each.shape) for each in rest),
    )


def _backward(call: Call) -> tuple[Any, ...]:
    given = call.arguments["seed"]
    seeds = [] if given is None else list(call.local_part(given, [Replicate()]).split(1))

    def step(
        *,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        out: torch.Tensor,
        logsumexp: torch.Tensor,
        dy: torch.Tensor,
        is_causal: bool,
    ) -> Any:
        maxima, sums = _statistics(logsumexp)
        settings = _step_settings(call, query, is_causal)
        if seeds:
            settings |= {"offset": torch.zeros_like(seeds[0]), "seed": seeds.pop(0)}
        settings |= {"softmax_max": maxima, "softmax_sum": sums, "attention_in": out}
        scale = call.arguments["scale_value"]
        return call.definition.kernel_op(query, key, value, dy, scale_value=scale, **settings)[:3]

    gradients = context_parallel.ring_attention_backward(
        call.mesh,
        step,
        _local(call, "dy"),
        "dy",
        *(_local(call, name) for name in (*_OPERANDS, "attention_in")),
        _local(call, "softmax_max")[..., 0] + _local(call, "softmax_sum")[..., 0].log(),
        is_causal=call.arguments["sparse_mode"] in _CAUSAL_MODES,
    )
    of_sink = gradients[0].new_empty(0, dtype=torch.float32)
    return (
        *(_by_sequence(call, each) for each in gradients[:3]),
        None,
        call.whole(of_sink, [Replicate()], [0]),
    )
