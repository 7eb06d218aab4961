"""The table of cases: at least one row for each op, from which the tests of every op follow.

A row's name is the op's name without `npu_`. Further rows of an op add words to that. A backward op
needs no row, since the rows of its forward op reach it.
"""

from dataclasses import replace
from functools import partial

import detection_cases
import formula_cases
import fused_formulas as formulas
import inference_cases
import numpy as np
import routing_cases
import torch
import torch_npu
from fused_rows import FLOATS, HCOM, Case, normal, without_gradients
from torch.utils._pytree import tree_leaves

import foothill
from foothill.ops import definitions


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
    incoming = incoming.to(result.device, result.dtype)
    return torch.autograd.grad(result, inputs, incoming, materialize_grads=True)


def assert_near(actual, expected, dtype=torch.float32, slack=0):
    """Within a few roundings to `dtype` of the largest element. Integers, within `slack`."""
    tolerance = {torch.float32: 1e-5, torch.float16: 3e-3, torch.bfloat16: 2.5e-2}[dtype]
    for ours, theirs in zip(tensors_in(actual), tensors_in(expected), strict=True):
        assert ours.is_npu and ours.is_floating_point() == theirs.is_floating_point()
        if not theirs.is_floating_point():
            torch.testing.assert_close(ours.cpu().long(), theirs.long(), rtol=0, atol=slack)
            continue
        theirs = theirs.detach().double()
        size = theirs[theirs.abs() < 1e30].abs().sum().clamp(max=1) if theirs.numel() else 0
        torch.testing.assert_close(
            ours.detach().cpu().double(), theirs, rtol=tolerance, atol=tolerance * float(size)
        )


def races(run, touch):
    """Whether `touch`, on another stream, races with `run`."""
    torch.npu.synchronize()
    run()
    try:
        with torch.npu.stream(torch.npu.Stream()):
            touch()
    except foothill.RaceError:
        return True
    finally:
        torch.npu.synchronize()
    return False


def case(name, arguments, differentiable=(0,), formula=None, dtypes=FLOATS, **options):
    """A row for an op that takes its tensors first. By default the formula has the op's name."""
    op, formula = getattr(torch_npu, f"npu_{name}"), formula or getattr(formulas, name)
    return Case(
        partial(op, **options), partial(formula, **options), arguments, differentiable, dtypes
    )


def attend(query, key, value, mask, op=torch_npu.npu_fusion_attention):
    return op(query, key, value, 4, "BNSD", atten_mask=mask)[0]


def attention_arguments(n):
    mask = torch.ones(n, n, dtype=torch.bool).triu(1)
    return [normal(2, 4, n, 8), normal(2, 2, n, 8), normal(2, 2, n, 8), mask]


def multiply_groups(x, weight, ends):
    return torch_npu.npu_grouped_matmul([x], [weight], group_list=ends, split_item=2, group_type=0)


def added_by_group(sums, x, weight, ends):
    groups = zip(x.tensor_split(ends[:-1]), weight.tensor_split(ends[:-1]), strict=True)
    return (sums + torch.stack([left.T @ right for left, right in groups]).view_as(sums)).float()


def group_sums(*shape):
    return lambda n: [
        torch.randn(shape),
        normal(n, 8),
        normal(n, 4),
        torch.tensor([n // 3, n // 3, n]),
    ]


def masked_scores(n):
    return [normal(2, 3, 16 * n, 16), torch.rand(2, 1, 16 * n, 16) < 0.6]


def masked_softmax(x, mask, scale=1):
    return (x * scale).masked_fill(mask, -10000).softmax(-1)


def route(x, experts):
    return torch_npu.npu_moe_init_routing_v2(x, experts, expert_num=4)[:2]


def packed_by_numpy(x, size):
    negative = np.packbits(x.numpy() < 0, bitorder="little")
    real = np.packbits(np.ones(len(x), bool), bitorder="little")
    return torch.from_numpy(~negative & real).view(size, -1)


def unpacked_by_numpy(x, size, dtype):
    return torch.from_numpy(np.unpackbits(x.numpy(), bitorder="little") * 2.0 - 1).view(size, -1)


def adam(grad, *state):
    return torch_npu.npu_apply_adam(0.6, 0.7, 0.1, 0.8, 0.9, 0.01, grad, False, None, out=state)


def adam_w(grad, *state):
    settings = (0.5, 0.5, 0.1, 0.1, 0.9, 0.9, 1e-3)
    return torch_npu.npu_apply_adam_w(*settings, grad, None, None, None, out=state)


def bert_adam(grad, *state):
    return torch_npu.npu_bert_apply_adam(0.1, 0.9, 0.9, 1e-3, grad, -1, 0, 0.1, out=state)


def optimizer_arguments(n):
    return [normal(n), normal(n), normal(n), normal(n).abs() + 1]


def scatter_arguments(n):
    indices = torch.stack([torch.randperm(n + 2)[:n], torch.randint(3, (n,))], 1)
    return [normal(n + 2, 3, 4), indices, normal(n, 4)]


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
    "add_rms_norm": case("add_rms_norm", lambda n: [normal(n, 8), normal(n, 8), normal(8)], ()),
    "gemma_rms_norm": case(
        "gemma_rms_norm",
        lambda n: [normal(2, n, 8), normal(8)],
        differentiable=(),
        formula=lambda x, gamma: formulas.rms_norm(x, 1 + gamma),
    ),
    "gelu": case("gelu", lambda n: [normal(n, 8)]),
    "gelu by tanh": case("gelu", lambda n: [normal(n, 8)], approximate="tanh"),
    "npu_fast_gelu": case("fast_gelu", lambda n: [normal(n, 8)]),
    "fast_gelu": Case(torch_npu.fast_gelu, formulas.fast_gelu, lambda n: [normal(n)]),
    "swiglu": case("swiglu", lambda n: [normal(n, 64)]),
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
    "moe_token_unpermute": replace(
        case("moe_token_unpermute", lambda n: [normal(2 * n, 8), shuffled(2 * n), normal(n, 2)]),
        refusal_of_no_tokens="input shape has 0",
    ),
    "moe_token_unpermute without probs": case(
        "moe_token_unpermute", lambda n: [normal(n, 8), shuffled(n)]
    ),
    "moe_token_unpermute with dropped rows": case(
        "moe_token_unpermute", lambda n: [normal(n, 8), shuffled(2 * n), normal(n, 2)]
    ),
    "moe_init_routing_v2": Case(route, formulas.moe_token_permute, choices, ()),
    "grouped_matmul": Case(
        multiply_groups,
        formulas.grouped_matmul,
        lambda n: [normal(n, 8), normal(3, 8, 4), torch.tensor([n // 3, n // 3, n])],
        (),
    ),
    "fusion_attention": Case(
        attend,
        lambda q, k, v, mask: formulas.attention(q, k, v, excluded=mask)[0],
        attention_arguments,
    ),
    "fusion_attention_v3": Case(
        partial(attend, op=torch_npu.npu_fusion_attention_v3),
        lambda q, k, v, mask: formulas.attention(q, k, v, excluded=mask)[0],
        attention_arguments,
    ),
    "sign_bits_pack": case(
        "sign_bits_pack", lambda n: [normal(3 * n).round()], (), packed_by_numpy, FLOATS[:2], size=1
    ),
    "sign_bits_unpack": case(
        "sign_bits_unpack",
        lambda n: [torch.randint(256, (n,), dtype=torch.uint8)],
        (),
        unpacked_by_numpy,
        FLOATS[:1],
        size=2,
        dtype=torch.float32,
    ),
    "apply_adam": Case(adam, partial(formulas.adam, nesterov=False), optimizer_arguments, ()),
    "apply_adam_w": Case(adam_w, formulas.adam_w, optimizer_arguments, ()),
    "bert_apply_adam": Case(bert_adam, formulas.bert_adam, optimizer_arguments, ()),
    "add_layer_norm": case(
        "add_layer_norm", lambda n: [normal(2, n, 8), normal(2, n, 8), normal(8), normal(8)], (0, 3)
    ),
    "add_layer_norm of two axes": case(
        "add_layer_norm", lambda n: [*normal(2, n, 3, 4), *normal(2, 3, 4)], (0, 3), epsilon=0.5
    ),
    "scatter_nd_update": case("scatter_nd_update", scatter_arguments, ()),
    "scatter_nd_update_": case(
        "scatter_nd_update_", scatter_arguments, (), formulas.scatter_nd_update
    ),
    "mm_all_reduce_base": Case(
        lambda x, w, bias, x3: torch_npu.npu_mm_all_reduce_base(x, w, HCOM, bias=bias, x3=x3),
        lambda x, w, bias, x3: x @ w + bias + x3,
        lambda n: [normal(n, 8) / 4, normal(8, 4), normal(4), normal(n, 4)],
        (),
        FLOATS[1:],
    ),
    "format_cast": case(
        "format_cast", lambda n: [normal(n, 8)], (0,), lambda x, **_: x, acl_format=0
    ),
    "format_cast_": case(
        "format_cast_", lambda n: [normal(n, 8)], (), lambda x, **_: x, acl_format=0
    ),
    "get_npu_format": Case(
        lambda x: x + torch.ops.npu.get_npu_format(x), lambda x: x + 2, lambda n: [normal(n, 8)]
    ),
    "grouped_matmul_add_": without_gradients(
        torch_npu.npu_grouped_matmul_add_,
        added_by_group,
        group_sums(3, 8, 4),
        result_dtype=torch.float32,
    ),
    "grouped_matmul_add_ to a matrix": without_gradients(
        torch_npu.npu_grouped_matmul_add_,
        added_by_group,
        group_sums(24, 4),
        result_dtype=torch.float32,
    ),
    "scaled_masked_softmax": case("scaled_masked_softmax", masked_scores, formula=masked_softmax),
    "scaled_masked_softmax with a scale": case(
        "scaled_masked_softmax", masked_scores, formula=masked_softmax, scale=0.5
    ),
    "dtype_cast": Case(
        lambda x: torch_npu.npu_dtype_cast(x, torch.float32),
        torch.clone,
        lambda n: [normal(n, 8)],
        result_dtype=torch.float32,
    ),
    "_npu_dtype_cast": Case(
        lambda x: torch.ops.npu._npu_dtype_cast(x, torch.float32),
        torch.clone,
        lambda n: [normal(n, 8)],
        result_dtype=torch.float32,
    ),
    **routing_cases.CASES,
    **inference_cases.CASES,
    **formula_cases.CASES,
    **detection_cases.CASES,
}


def op_name(row):
    """The name in `torch_npu` of the op that a row is for."""
    word = row.split()[0]
    return word if word in DEFINITIONS else f"npu_{word}"


def definition_of(row):
    """The overload of the row's op that has a kernel, if any has."""
    return max(DEFINITIONS[op_name(row)], key=lambda overload: bool(overload.kernel))


DEFINITIONS = definitions.public()
ONE_OF_EACH = [row for row in CASES if " " not in row]
# The other ops only call other ops.
WITH_KERNELS = [row for row in CASES if definition_of(row).kernel]
