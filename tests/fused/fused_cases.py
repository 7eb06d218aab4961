"""One call of each op, with its formula, for the tests of what all ops have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import fused_formulas as formulas
import numpy as np
import torch
import torch_npu
from torch.utils._pytree import tree_leaves


@dataclass
class Case:
    op: Callable
    formula: Callable
    # Makes the tensor arguments for a number of tokens. Those in float64 take the dtype under test.
    arguments: Callable
    has_gradient: bool = True

    def on_device(self, tokens=6, dtype=torch.float32, requires_grad=False):
        return [
            tensor.to(dtype).npu().requires_grad_(requires_grad and self.has_gradient)
            if tensor.dtype == torch.float64
            else tensor.npu()
            for tensor in self.arguments(tokens)
        ]


def tensors_in(results):
    return [leaf for leaf in tree_leaves(results) if isinstance(leaf, torch.Tensor)]


def on_cpu_in_float64(tensors):
    return [
        tensor.detach().cpu().double().requires_grad_(tensor.requires_grad)
        if tensor.is_floating_point()
        else tensor.cpu()
        for tensor in tensors
    ]


def gradients(result, arguments):
    """Against a fixed incoming gradient that every dtype holds exactly."""
    incoming = (torch.arange(result.numel()) % 7 - 3).view(result.shape) / 4
    inputs = [argument for argument in arguments if argument.requires_grad]
    return torch.autograd.grad(result, inputs, incoming.to(result.device, result.dtype))


def assert_near(actual, expected, dtype=torch.float32):
    """Within a few roundings to `dtype` of the largest element."""
    tolerance = {torch.float32: 1e-5, torch.float16: 3e-3, torch.bfloat16: 2.5e-2}[dtype]
    for ours, theirs in zip(tensors_in(actual), tensors_in(expected), strict=True):
        assert ours.is_npu and ours.is_floating_point() == theirs.is_floating_point()
        theirs = theirs.detach().double()
        size = theirs[theirs.abs() < 1e30].abs().sum().clamp(max=1) if theirs.numel() else 0
        torch.testing.assert_close(
            ours.detach().cpu().double(), theirs, rtol=tolerance, atol=tolerance * float(size)
        )


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64)


def case(name, arguments, has_gradient=True, **options):
    op, formula = getattr(torch_npu, f"npu_{name}"), getattr(formulas, name)
    return Case(partial(op, **options), partial(formula, **options), arguments, has_gradient)


def attend(query, key, value, mask):
    return torch_npu.npu_fusion_attention(query, key, value, 4, "BNSD", atten_mask=mask)[0]


def attention_arguments(n):
    mask = torch.ones(n, n, dtype=torch.bool).triu(1)
    return [normal(2, 4, n, 8), normal(2, 2, n, 8), normal(2, 2, n, 8), mask]


def multiply_groups(x, weight, ends):
    return torch_npu.npu_grouped_matmul([x], [weight], group_list=ends, split_item=2, group_type=0)


def route(x, experts):
    return torch_npu.npu_moe_init_routing_v2(x, experts, expert_num=4)[:2]


def signs_by_numpy(x):
    bits = np.unpackbits(np.packbits(x.numpy() >= 0, bitorder="little"), bitorder="little")
    return torch.from_numpy(bits * 2.0 - 1).view(2, -1)


def through_sign_bits(x):
    packed = torch_npu.npu_sign_bits_pack(x.half(), 1)
    return torch_npu.npu_sign_bits_unpack(packed.view(-1), 2, torch.float32)


def losses(n):
    return [normal(n, 5), torch.arange(n) % 5]


def weighted_losses(n):
    return [*losses(n), torch.rand(5) + 0.1]


def choices(n):
    return [normal(n, 8), torch.randint(4, (n, 2), dtype=torch.int32)]


def shuffled(n):
    return torch.randperm(n, dtype=torch.int32)


CASES = {
    "rms_norm": case("rms_norm", lambda n: [normal(2, n, 8), normal(8)]),
    "rms_norm of two axes": case(
        "rms_norm", lambda n: [normal(n, 3, 8), normal(3, 8)], epsilon=0.5
    ),
    "rms_norm of all axes": case("rms_norm", lambda n: [normal(n), normal(n)]),
    "rms_norm with float32 gamma": case("rms_norm", lambda n: [normal(n, 8), torch.randn(8)]),
    "add_rms_norm": case("add_rms_norm", lambda n: [normal(n, 8), normal(n, 8), normal(8)], False),
    "gelu": case("gelu", lambda n: [normal(n, 8)]),
    "gelu by tanh": case("gelu", lambda n: [normal(n, 8)], approximate="tanh"),
    "fast_gelu": case("fast_gelu", lambda n: [normal(n, 8)]),
    "fast_gelu by its old name": Case(
        torch_npu.fast_gelu, formulas.fast_gelu, lambda n: [normal(n)]
    ),
    "swiglu": case("swiglu", lambda n: [normal(n, 8)]),
    "swiglu along an axis": case("swiglu", lambda n: [normal(3, 4, n)], dim=1),
    "geglu": case("geglu", lambda n: [normal(n, 8)]),
    "geglu of the left half": case(
        "geglu", lambda n: [normal(4, n)], dim=0, approximate=0, activate_left=True
    ),
    "rotary_mul": case(
        "rotary_mul", lambda n: [normal(2, 3, n, 8), normal(2, 1, n, 8), normal(2, 1, n, 8)]
    ),
    "rotary_mul interleaved": case(
        "rotary_mul",
        lambda n: [normal(n, 3, 8), normal(n, 1, 8), normal(n, 1, 8)],
        rotary_mode="interleave",
    ),
    "cross_entropy_loss": case("cross_entropy_loss", losses),
    "cross_entropy_loss of each row": case(
        "cross_entropy_loss", weighted_losses, reduction="none", ignore_index=1
    ),
    "cross_entropy_loss summed": case(
        "cross_entropy_loss", losses, reduction="sum", label_smoothing=0.2
    ),
    "cross_entropy_loss with everything": case(
        "cross_entropy_loss", weighted_losses, ignore_index=2, label_smoothing=0.3
    ),
    "moe_token_permute": case("moe_token_permute", choices),
    "moe_token_permute of one choice": case(
        "moe_token_permute", lambda n: [normal(n, 8), torch.randint(3, (n,))], num_out_tokens=4
    ),
    "moe_token_permute less a few": case("moe_token_permute", choices, num_out_tokens=-3),
    "moe_token_unpermute": case(
        "moe_token_unpermute", lambda n: [normal(2 * n, 8), shuffled(2 * n), normal(n, 2)]
    ),
    "moe_token_unpermute without probs": case(
        "moe_token_unpermute", lambda n: [normal(n, 8), shuffled(n)]
    ),
    "moe_token_unpermute with dropped rows": case(
        "moe_token_unpermute", lambda n: [normal(n, 8), shuffled(2 * n), normal(n, 2)]
    ),
    "moe_init_routing_v2": Case(route, formulas.moe_token_permute, choices, False),
    "grouped_matmul": Case(
        multiply_groups,
        formulas.grouped_matmul,
        lambda n: [normal(n, 8), normal(3, 8, 4), torch.tensor([2, 2, n])],
        False,
    ),
    "fusion_attention": Case(
        attend,
        lambda q, k, v, mask: formulas.attention(q, k, v, excluded=mask)[0],
        attention_arguments,
    ),
    "sign_bits": Case(through_sign_bits, signs_by_numpy, lambda n: [normal(3 * n).round()], False),
}
