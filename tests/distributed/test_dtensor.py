"""The vendor's ops on DTensors give what they give on whole tensors, and stay split."""

import contextlib

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
import torch_npu
from hccl_ranks import on_ranks
from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.placement_types import _StridedShard

R, S, SUM = Replicate(), Shard, Partial()


def normal(*shape):
    return torch.randn(shape)


def check(mesh, op, operands, expected, moves=False, backward=True):
    """`operands` are tensors on the host, each followed by its placements."""
    wholes = [x.npu().requires_grad_(backward and x.is_floating_point()) for x, *_ in operands]
    split = [
        distribute_tensor(x.detach().clone(), mesh, placements).requires_grad_(x.requires_grad)
        for x, (_, *placements) in zip(wholes, operands, strict=True)
    ]
    with CommDebugMode() as traffic:
        ours = op(*split)
    theirs = op(*wholes)
    assert ours.placements == tuple(expected) and ours.shape == theirs.shape
    assert bool(traffic.get_total_counts()) == moves
    torch.testing.assert_close(ours.full_tensor(), theirs)
    if backward:
        weights = torch.randn(theirs.shape).npu()
        (ours.full_tensor() * weights).sum().backward()
        (theirs * weights).sum().backward()
        for part, whole in zip(split, wholes, strict=True):
            if whole.requires_grad:
                torch.testing.assert_close(part.grad.full_tensor(), whole.grad)


def causal(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


def operands_of_attention(*placements, key_heads=2):
    return [(normal(2, heads, 6, 8), *placements) for heads in (4, key_heads, key_heads)]


@on_ranks(2)
def test_attention_splits_by_batch_and_by_head(size):
    torch.manual_seed(0)
    mesh = init_device_mesh("npu", (size,))
    for placement in (R, S(0), S(1)):
        check(mesh, causal, operands_of_attention(placement), [placement])
    # One head of key cannot be shared out, and outside context parallel nor can the sequence.
    check(mesh, causal, operands_of_attention(S(1), key_heads=1), [R], moves=True)
    check(mesh, causal, operands_of_attention(S(2)), [R], moves=True)

    def fused(q, k, v, mask):
        q, k, v = (each.transpose(1, 2) for each in (q, k, v))
        return torch_npu.npu_fusion_attention(q, k, v, 4, "BSND", atten_mask=mask, scale=0.3)[0]

    def masked(q, k, v, mask):
        return F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)

    for shape in [(2, 4, 6, 6), (2, 1, 6, 6), (6, 6)]:
        mask = (torch.rand(shape) < 0.5).tril(-1)
        check(mesh, fused, [*operands_of_attention(S(1)), (mask, R)], [S(2)])
        check(mesh, masked, [*operands_of_attention(S(0)), (~mask, R)], [S(0)])


@on_ranks(2)
def test_the_other_ops_split(size):
    torch.manual_seed(0)
    mesh = init_device_mesh("npu", (size,))

    def first(name, **options):
        return lambda *operands: getattr(torch_npu, name)(*operands, **options)[0]

    check(mesh, first("npu_rms_norm"), [(normal(2, 7, 8), S(1)), (normal(8), R)], [S(1)])
    check(mesh, first("npu_rms_norm"), [(normal(2, 6, 8), S(2)), (normal(8), R)], [R], moves=True)
    check(mesh, torch_npu.npu_fast_gelu, [(normal(3, 8), S(1))], [S(1)])
    check(mesh, lambda x: torch_npu.npu_swiglu(x, 0), [(normal(4, 6), S(1))], [S(1)])
    for dim in (1, 2):
        tables = [(normal(1, 1, 6, 16), R) for _ in range(2)]
        check(mesh, torch_npu.npu_rotary_mul, [(normal(2, 4, 6, 16), S(dim)), *tables], [S(dim)])

    losses = [(normal(6, 5), S(0)), (torch.tensor([0, 1, 1, 2, 3, 4]), S(0))]
    for reduction, placement in {"none": S(0), "sum": SUM, "mean": R}.items():
        loss = first("npu_cross_entropy_loss", reduction=reduction, ignore_index=1)
        check(mesh, loss, losses, [placement], moves=reduction == "mean")

    def there_and_back(tokens, experts, probs):
        rows, indices = torch_npu.npu_moe_token_permute(tokens, experts)
        return torch_npu.npu_moe_token_unpermute(rows, indices, probs)

    routed = [(normal(5, 8), S(1)), (torch.randint(4, (5, 2)), R), (normal(5, 2), R)]
    check(mesh, there_and_back, routed, [S(1)])

    def by_groups(x, weight, ends):
        return torch_npu.npu_grouped_matmul(
            [x], [weight], group_list=ends, split_item=2, group_type=0
        )[0]

    for of_x, of_weight, placement in [(R, S(2), S(1)), (S(1), S(1), SUM)]:
        operands = [(normal(6, 8), of_x), (normal(2, 8, 4), of_weight), (torch.tensor([2, 6]), R)]
        check(mesh, by_groups, operands, [placement], backward=False)


@on_ranks(2)
def test_products_around_a_collective(rank, size):
    torch.manual_seed(0)
    mesh = init_device_mesh("npu", (size,))
    name = mesh.get_group()._get_backend(torch.device("npu")).get_hccl_comm_name(rank)
    x, weight = (torch.randint(-3, 4, shape).half().npu() for shape in [(4, 512), (512, 6)])

    def split(of_x, of_weight):
        return distribute_tensor(x, mesh, [of_x]), distribute_tensor(weight, mesh, [of_weight])

    product, gathered = torch_npu.npu_all_gather_base_mm(*split(S(0), S(1)), name, size)
    assert (product.placements, gathered.placements) == ((S(1),), (R,))
    assert product.full_tensor().equal(x @ weight) and gathered.full_tensor().equal(x)
    product = torch_npu.npu_mm_reduce_scatter_base(*split(R, S(0)), name, size)
    assert product.placements == (S(0),) and product.full_tensor().equal(x @ weight)


@on_ranks(4)
def test_a_mesh_of_two_dimensions():
    torch.manual_seed(0)
    mesh = init_device_mesh("npu", (2, 2))
    check(mesh, causal, operands_of_attention(S(0), S(1)), [S(0), S(1)])
    check(mesh, causal, operands_of_attention(S(1), S(1), key_heads=4), [S(1), S(1)])

    def adam_w(grad, *state):
        settings = (0.5, 0.5, 0.1, 0.1, 0.9, 0.9, 1e-3)
        return torch_npu.npu_apply_adam_w(*settings, grad, None, None, None, out=state)[0]

    for placements in ([S(0), S(1)], [_StridedShard(0, split_factor=2), S(0)]):
        operands = [(normal(8, 3).abs(), *placements) for _ in range(4)]
        check(mesh, adam_w, operands, placements, backward=False)


@on_ranks(2)
def test_what_dtensor_refuses_on_a_card(size):
    mesh = init_device_mesh("npu", (size,))
    x = distribute_tensor(torch.ones(4, 8).npu(), mesh, [S(0)])
    with pytest.raises(NotImplementedError, match="does not have a sharding strategy"):
        torch_npu.npu_gelu(x)
    with pytest.raises(RuntimeError, match=r"got mixed torch\.Tensor and DTensor"):
        torch_npu.npu_rms_norm(x, torch.ones(8).npu())
    state = x, x.clone(), x.redistribute(mesh, [R])
    with pytest.raises(RuntimeError, match="an argument that it writes is never moved"):
        torch_npu.npu_apply_adam_w(*[0.5] * 7, x.clone(), None, None, None, out=state)


@contextlib.contextmanager
def split_by_sequence(size, tensors):
    """Inside, each tensor is this rank's part. They are leaves that need gradients."""
    mesh = init_device_mesh("npu", (size,))
    context_parallel = torch_npu.distributed.tensor.experimental.context_parallel
    with context_parallel(mesh, buffers=tensors, buffer_seq_dims=[2] * len(tensors)):
        yield mesh, [each.detach().clone().requires_grad_() for each in tensors]


@on_ranks(3)
def test_context_parallel_gives_the_cpus_attention(size):
    from torch.distributed.tensor.experimental._attention import context_parallel_unshard

    torch.manual_seed(0)
    wholes = [normal(2, heads, 12, 8).requires_grad_() for heads in (4, 2, 2, 4)]
    expected = causal(*wholes[:3])
    expected = [expected, *torch.autograd.grad(expected, wholes[:3], wholes[3])]
    with split_by_sequence(size, [each.detach().npu() for each in wholes]) as (mesh, parts):
        assert parts[0].shape == (2, 4, 4, 8)
        result = causal(*parts[:3])
        results = [result, *torch.autograd.grad(result, parts[:3], parts[3])]
        results = context_parallel_unshard(mesh, results, [2] * 4)
        with pytest.raises(NotImplementedError, match="does not support arbitrary atten_mask"):
            F.scaled_dot_product_attention(
                *parts[:3], torch.ones(2, 1, 4, 12).bool().npu(), enable_gqa=True
            )
    torch.testing.assert_close([each.cpu() for each in results], expected)


@on_ranks(2)
def test_context_parallel_drops_the_same_scores_in_backward(size):
    """Attention is linear in `value`, so `value` times its gradient is the result times its own."""
    torch.manual_seed(0)
    with split_by_sequence(size, [normal(1, 2, 8, 8).npu() for _ in range(4)]) as (_, parts):
        q, k, v, weights = parts
        result = F.scaled_dot_product_attention(q, k, v, is_causal=True, dropout_p=0.5)
        assert not result.allclose(causal(q, k, v))
        (gradient,) = torch.autograd.grad(result, v, weights)
    dist.all_reduce(sums := torch.stack([(result * weights).sum(), (v * gradient).sum()]).detach())
    torch.testing.assert_close(sums[0], sums[1])
