"""Routing tokens to experts, and multiplying them in groups."""

import itertools

import pytest
import torch
import torch_npu
from fused_cases import assert_near, gradients, on_cpu_in_float64
from torch_npu import npu_grouped_matmul, npu_moe_init_routing_v2

from foothill import _C

SIZES = [2, 0, 5]
ENDS = [2, 2, 7]


def draw(*shape):
    return torch.randn(shape).npu()


def products(left, right, bias=(0, 0, 0)):
    pairs = zip(on_cpu_in_float64(left), on_cpu_in_float64(right), bias, strict=True)
    return [x @ w + torch.as_tensor(b).cpu() for x, w, b in pairs]


GROUP_LISTS = {
    "ends": lambda: {"group_list": torch.tensor(ENDS).npu(), "group_type": 0},
    "counts": lambda: {
        "group_list": torch.tensor(SIZES).npu(),
        "group_type": 0,
        "group_list_type": 1,
    },
    "ints": lambda: {"group_list": ENDS},
}


@pytest.mark.parametrize("groups", GROUP_LISTS)
@pytest.mark.parametrize("split_item", range(4))
@pytest.mark.parametrize("stacked", [False, True])
def test_groups_of_rows(groups, split_item, stacked):
    if stacked if groups == "ints" else split_item < 2:
        _C.set_limit_mode("off")
    x, weight, bias = draw(7, 4), draw(3, 6, 4).mT, draw(3, 6)
    results = npu_grouped_matmul(
        [x],
        [weight] if stacked else list(weight),
        bias=[bias] if stacked else list(bias),
        split_item=split_item,
        **GROUP_LISTS[groups](),
    )
    expected = products(x.split(SIZES), weight, bias)
    assert_near(results, expected if split_item < 2 else torch.cat(expected))


def test_rows_beyond_the_last_group_are_zero():
    x, weight = draw(9, 4), draw(3, 4, 6)
    (result,) = npu_grouped_matmul([x], [weight], split_item=3, **GROUP_LISTS["ends"]())
    assert_near(result, torch.cat([*products(x[:7].split(SIZES), weight), torch.zeros(2, 6)]))


def test_separate_operands_may_differ_in_every_size():
    left, right = (
        [draw(2, 3, 4), draw(1, 5, 6), draw(2, 2, 1)],
        [draw(4, 2), draw(6, 3), draw(1, 5)],
    )
    results = npu_grouped_matmul(left, right, group_type=-1, output_dtype=torch.float32)
    assert_near(results, products(left, right))


def test_separate_operands_can_share_a_result():
    left, right = list(draw(7, 4).split(SIZES)), list(draw(3, 4, 6))
    results = npu_grouped_matmul(left, right, group_type=0, split_item=2)
    assert_near(results, torch.cat(products(left, right)))


@pytest.mark.parametrize("split_item", [0, 3])
def test_groups_along_the_inner_axis(split_item):
    x, grad = draw(7, 4).T, draw(7, 6)
    right = [grad] if split_item else list(grad.split(SIZES))
    options = GROUP_LISTS["ends"]() | {"group_type": 2, "split_item": split_item}
    expected = products(x.split(SIZES, 1), grad.split(SIZES))
    assert_near(
        npu_grouped_matmul([x], right, **options), torch.stack(expected) if split_item else expected
    )


class GroupedMatmul(torch.autograd.Function):
    """As training frameworks write it, since the op has no gradient."""

    @staticmethod
    def forward(ctx, x, weight, counts):
        ctx.save_for_backward(x, weight)
        ctx.options = {"group_list": counts, "group_list_type": 1, "split_item": 2}
        return npu_grouped_matmul([x], [weight], group_type=0, **ctx.options)[0]

    @staticmethod
    def backward(ctx, grad):
        x, weight = ctx.saved_tensors
        (of_x,) = npu_grouped_matmul([grad], [weight.mT], group_type=0, **ctx.options)
        (of_weight,) = npu_grouped_matmul([x.T], [grad], group_type=2, **ctx.options)
        return of_x, of_weight, None


def test_a_layer_of_experts_trains_as_a_dense_one():
    arguments = [each.requires_grad_() for each in (draw(9, 4), draw(5, 4, 12), draw(9, 2))]
    x, weight, probs = arguments
    experts = torch.randint(4, (9, 2))
    permuted, indices = torch_npu.npu_moe_token_permute(x, experts.npu())
    hidden = GroupedMatmul.apply(permuted, weight, experts.flatten().bincount(minlength=5).npu())
    result = torch_npu.npu_moe_token_unpermute(torch_npu.npu_swiglu(hidden), indices, probs)

    x, weight, probs = exact = on_cpu_in_float64(arguments)
    gate, up = torch.einsum("th,tkhf->tkf", x, weight[experts]).chunk(2, -1)
    expected = (gate * gate.sigmoid() * up * probs[..., None]).sum(1)
    assert_near(result, expected)
    assert_near(gradients(result, arguments), gradients(expected, exact))


@pytest.fixture
def tokens():
    return draw(9, 4)


@pytest.fixture
def experts():
    """Expert 3 of 6 gets nothing."""
    return torch.tensor([0, 1, 2, 4, 5], dtype=torch.int32)[torch.randint(5, (9, 2))].npu()


def queues(experts):
    """The choices, numbered through, that name each expert."""
    flat = experts.flatten().tolist()
    return [[choice for choice, named in enumerate(flat) if named == each] for each in range(6)]


@pytest.mark.parametrize("active", [[], [1, 5]])
@pytest.mark.parametrize("active_num", [-1, 5, 100])
@pytest.mark.parametrize("row_idx_type", [0, 1])
def test_routing_sorts_tokens_by_active_expert(tokens, experts, active, active_num, row_idx_type):
    scale = draw(9)
    rows, index, _, scales = npu_moe_init_routing_v2(
        tokens,
        experts,
        scale=scale,
        expert_num=6,
        active_expert_range=active,
        active_num=active_num,
        row_idx_type=row_idx_type,
    )
    order = list(itertools.chain(*queues(experts)[slice(*active or [None])]))
    assert len(rows) == len(scales) == (5 if active_num == 5 else 18)
    picked = [choice // 2 for choice in order][: len(rows)]
    assert torch.equal(rows[: len(picked)], tokens[picked])
    assert torch.equal(scales[: len(picked)], scale[picked])
    assert index.dtype == torch.int32
    if row_idx_type == 1:
        assert index.tolist()[: len(order)] == order
    else:
        assert index.tolist() == [order.index(c) if c in order else -1 for c in range(18)]


def test_routing_counts_in_three_forms(tokens, experts):
    options = {"expert_num": 6, "active_expert_range": [1, 5], "expert_tokens_num_flag": True}
    cumulative, plain, pairs = (
        npu_moe_init_routing_v2(tokens, experts, expert_tokens_num_type=form, **options)[2].tolist()
        for form in range(3)
    )
    counts = [len(queue) for queue in queues(experts)]
    assert plain == counts[1:5]
    assert cumulative == list(itertools.accumulate(plain))
    assert pairs == [[1, counts[1]], [2, counts[2]], [4, counts[4]], *[[0, 0]] * 3]


def test_routing_drops_and_pads_to_the_capacity(tokens, experts):
    rows, index, counts, _ = npu_moe_init_routing_v2(
        tokens,
        experts,
        expert_num=6,
        expert_capacity=3,
        drop_pad_mode=1,
        expert_tokens_num_type=1,
        expert_tokens_num_flag=True,
    )
    expected, expected_index = torch.zeros(6, 3, 4), [-1] * 18
    for expert, queue in enumerate(queues(experts)):
        for slot, choice in enumerate(queue[:3]):
            expected[expert, slot] = tokens[choice // 2].cpu()
            expected_index[choice] = 3 * expert + slot
    assert torch.equal(rows.cpu(), expected)
    assert index.tolist() == expected_index and -1 in expected_index
    assert counts.tolist() == [len(queue) for queue in queues(experts)]


def test_routing_quantizes_statically(tokens, experts):
    scale, offset = torch.tensor([[100.0], [3.0]]).npu()
    rows, index, *_ = npu_moe_init_routing_v2(
        tokens, experts, expert_num=6, quant_mode=0, scale=scale, offset=offset
    )
    expected = (tokens.cpu().double() * 100 + 3).round().clamp(-128, 127).to(torch.int8)
    torch.testing.assert_close(rows.cpu()[index.cpu()], expected.repeat_interleave(2, 0))


@pytest.mark.parametrize("smoothing_rows", [0, 1, 6])
def test_routing_quantizes_each_row_by_its_largest_element(tokens, experts, smoothing_rows):
    smoothing = draw(smoothing_rows, 4) if smoothing_rows else None
    rows, index, _, steps = npu_moe_init_routing_v2(
        tokens, experts, expert_num=6, quant_mode=1, scale=smoothing
    )
    exact = tokens.cpu().double().repeat_interleave(2, 0)
    if smoothing_rows:
        exact = exact * smoothing.cpu().expand(6, 4)[experts.cpu().flatten()]
    step = exact.abs().amax(1) / 127
    assert_near(steps[index], step)
    torch.testing.assert_close(rows[index].cpu(), (exact / step[:, None]).round().to(torch.int8))
