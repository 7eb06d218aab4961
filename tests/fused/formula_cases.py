"""Rows for the ops that are written as formulas. Each oracle takes another way than the op."""

import torch
import torch.nn.functional as F
import torch_npu as npu
from fused_rows import HALVES, Case, int8, int32, normal, scales, without_gradients

FLOAT32 = (torch.float32,)


def rows(*shape):
    return lambda n: [normal(n, *shape)]


def boxes(n):
    corner = torch.randint(0, 8, (n, 2)).double()
    return torch.cat([corner, corner + torch.randint(4, 9, (n, 2))], 1)


def area(box, margin=0):
    return (box[2] - box[0] + margin).clamp(min=0) * (box[3] - box[1] + margin).clamp(min=0)


def shared_and_hull(one, other):
    most, least = torch.maximum(one, other), torch.minimum(one, other)
    return area([*most[:2], *least[2:]]), [*least[:2], *most[2:]]


def iou(found, truth):
    found, truth = found.T[:, None], truth.T[:, :, None]
    shared, _ = shared_and_hull(found, truth)
    return shared / (area(found, 0.01) + area(truth, 0.01) - shared)


def giou(found, truth):
    shared, hull = shared_and_hull(found, truth)
    joined = area(found) + area(truth) - shared
    return (shared / joined - 1 + joined / area(hull))[:, None]


def diou(found, truth):
    shared, hull = shared_and_hull(found, truth)
    gap = (found[:2] + found[2:] - truth[:2] - truth[2:]) / 2
    diagonal = (hull[2] - hull[0]) ** 2 + (hull[3] - hull[1]) ** 2
    return (shared / (area(found) + area(truth) - shared) - gap.square().sum(0) / diagonal)[None]


def matched_boxes(n):
    return [(boxes(n) + torch.rand(n, 4)).T.contiguous() for _ in range(2)]


def group_norm(x, weight, bias, slope=1.0):
    y, groups = F.group_norm(x, 2, weight, bias), x.detach().unflatten(1, (2, -1)).flatten(2)
    return y * (slope * y).sigmoid(), groups.mean(2), (groups.var(2, correction=0) + 1e-5) ** -0.5


def images(n):
    return [normal(n, 4, 5), normal(4), normal(4)]


def deep_norm(x, gx, beta, gamma):
    y = 0.3 * x + gx
    rstd = (y.var(-1, correction=0, keepdim=True) + 1e-6) ** -0.5
    return y.mean(-1, keepdim=True), rstd, F.layer_norm(y, [8], gamma, beta, 1e-6)


def add_rms_norm(x1, x2, gamma):
    rstd = ((x1 + x2).square().mean(-1, keepdim=True) + 1e-6) ** -0.5
    return rstd, F.rms_norm(x1 + x2, [8], gamma, 1e-6), x1 + x2


def add_rms_norm_in_place(x1, x2, gamma):
    return npu.npu_add_rms_norm_v2(x1, x2, gamma), x1, x2


def renorm_gradient(grad, x):
    return torch.autograd.grad(x.requires_grad_().renorm(3, 0, 1.5), x, grad)


def vocabulary(n):
    return [normal(n, 8) / 4, normal(12, 8), torch.randint(0, 16, (n,), dtype=torch.int32)]


def split_loss(x, weight, target):
    """The loss of a card that has 12 of the words, and its gradients. Other targets add nothing."""
    most, total, predicted, bits, local, _ = npu.npu_fused_linear_online_max_sum(
        x, weight, target, 0, 11
    )
    loss, _ = npu.npu_fused_cross_entropy_loss_with_max_sum(most, total, predicted)
    return loss, *npu.npu_fused_linear_cross_entropy_loss_with_max_sum_backward(
        torch.ones_like(loss), x, weight, bits, local, logits_max=most, sum_exp_logits=total
    )


def whole_loss(x, weight, target):
    logits = x.requires_grad_() @ weight.requires_grad_().T
    picked = logits.gather(1, target.long().clamp(max=11)[:, None])[:, 0]
    loss = logits.logsumexp(1) - torch.where(target < 12, picked, logits.detach().amax(1))
    return loss, *torch.autograd.grad(loss.sum(), [x, weight])


def experts_ffn(x, first, second):
    half = len(x) // 2
    return npu.npu_ffn(x, first, second, "swiglu", expert_tokens_index=[half, len(x)])


def swiglu_experts(x, first, second):
    halves = [(part @ weight).chunk(2, -1) for part, weight in zip(x.chunk(2), first, strict=True)]
    return torch.cat([F.silu(a) * b @ w for (a, b), w in zip(halves, second, strict=True)])


def routed(x, rows, experts):
    pairs = sorted(enumerate(experts.flatten().tolist()), key=lambda pair: pair[1])
    sources = [int(rows.flatten()[place]) for place, _ in pairs]
    places = [sources.index(row) for row in range(len(sources))]
    return x[[row % len(x) for row in sources]], int32(places), int32([e for _, e in pairs])


def routing(n):
    rows = torch.arange(2 * n, dtype=torch.int32).view(2, n).T.contiguous()
    return [normal(n, 8), rows, torch.randint(0, 4, (n, 2), dtype=torch.int32)]


def asymmetric(x):
    scale = (x.amax(-1) - x.amin(-1)) / 255
    offset = 127 - x.amax(-1) / scale
    return (x / scale[:, None] + offset[:, None]).round().to(torch.int8), scale, offset


def attention_v2(query, key, value):
    return npu.npu_fusion_attention_v2(query, key, value, 2, "BNSD", scale=0.5)


def attention_gradients(query, key, value):
    out, most, total, *_ = attention_v2(query, key, value)
    saved = {"softmax_max": most, "softmax_sum": total, "attention_in": out, "scale_value": 0.5}
    return npu.npu_fusion_attention_grad_v2(query, key, value, out, 2, "BNSD", **saved)[:3]


def attention(*tensors):
    return F.scaled_dot_product_attention(*tensors, scale=0.5)


def exact_attention_gradients(*tensors):
    out = attention(*(each.requires_grad_() for each in tensors))
    return torch.autograd.grad(out, tensors, out.detach())


def heads(n):
    return [normal(1, 2, n, 8) / 2 for _ in range(3)]


def zero_status(op):
    return without_gradients(op, lambda x: torch.zeros(8), rows(2), FLOAT32)


def extreme(name):
    return Case(
        lambda x: getattr(npu, f"npu_{name}")(x, 1),
        lambda x: getattr(x, name)(1),
        rows(3),
        dtypes=FLOAT32,
    )


SPLIT_LOSS = without_gradients(split_loss, whole_loss, vocabulary, result_dtype=torch.float32)


def ring_step(query, key, value):
    """Attends to two halves of the keys, and merges them."""
    halves = [
        npu.npu_fusion_attention(query, keys.contiguous(), values.contiguous(), 2, "SBH")[:3]
        for keys, values in zip(key.chunk(2), value.chunk(2), strict=True)
    ]
    return npu.npu_ring_attention_update(*halves[0], *halves[1])[0]


def sequence_first_attention(*tensors):
    split = (each.unflatten(2, (2, -1)).permute(1, 2, 0, 3) for each in tensors)
    return F.scaled_dot_product_attention(*split, scale=1).permute(2, 0, 1, 3).flatten(2)


def finalized(rows, skip, bias, weights, places, experts):
    total = skip.clone()
    for index, place in enumerate(places.tolist()):
        choice, token = divmod(index, len(skip))
        total[token] += weights[token, choice] * (rows[place] + bias[experts[token, choice]])
    return total


def gated(x):
    return F.silu(x[:, 8:]) * x[:, :8]


def swiglu_by_group(x, smooth, ends):
    y = gated(x) * smooth[(torch.arange(len(x)) >= ends[0]).long()]
    factor = 127 / y.abs().amax(1)
    return (y * factor[:, None]).round().to(torch.int8), factor


def written_in_int8(op):
    def call(*tensors):
        out = torch.empty_like(tensors[0], dtype=torch.int8)
        op(*tensors, out)
        return out

    return call


def saturated(values):
    return values.round().clamp(-128, 127).to(torch.int8)


def gathered_statistics(x, sums, squares, mean, variance, counts):
    results = npu.batch_norm_gather_stats_update(x, sums, squares, mean, variance, 0.5, 0.1, counts)
    return *results, mean, variance


def statistics(x, sums, squares, mean, variance, counts):
    now = sums.sum(0) / 8
    spread = squares.sum(0) / 8 - now**2
    return now, (spread + 0.1) ** -0.5, (mean + now) / 2, (variance + spread) / 2


def softmax_and_bits(x, bias):
    softmax = (x / 2 + bias).softmax(-1)
    bits = torch.full((x.numel() // 8,), 255, dtype=torch.uint8)
    return softmax, softmax, F.pad(bits, (0, -len(bits) % 16))


def sparse_attention(query, key, value, mask):
    seen = mask.repeat_interleave(2, 2).repeat_interleave(128, 3)[..., :5, :130] != 0
    scores = (query @ key.mT / 4).masked_fill(~seen, -torch.inf)
    return scores.softmax(-1) @ value, scores.logsumexp(-1, keepdim=True).detach()


def sparse_arguments(n):
    mask = torch.randint(2, (n, 2, 3, 2), dtype=torch.int8)
    mask[..., 0] = 1
    return [normal(n, 2, 5, 128) / 4, normal(n, 1, 130, 128), normal(n, 1, 130, 128), mask]


def by_expert(tokens, counts, scales):
    pieces = torch.arange(len(tokens)).split(counts.flatten().tolist())
    order = torch.cat([pieces[2 * rank + expert] for expert in (0, 1) for rank in (0, 1)])
    return tokens[order], scales[order], order.int(), counts.sum(0)


CASES = {
    "block_sparse_attention": Case(
        lambda *t: npu.npu_block_sparse_attention(
            *t,
            [2, 128],
            q_input_layout="BNSD",
            kv_input_layout="BNSD",
            scale_value=0.25,
            inner_precise=0,
        ),
        sparse_attention,
        sparse_arguments,
        dtypes=HALVES,
    ),
    "moe_re_routing": without_gradients(
        lambda x, counts, each: npu.npu_moe_re_routing(x, counts, per_token_scales=each),
        by_expert,
        lambda n: [
            normal(n, 8),
            torch.tensor([[n // 6, n // 3], [n - n // 6 - n // 3, 0]]),
            scales(n),
        ],
    ),
    "swiglu_quant": without_gradients(
        lambda x, smooth, ends: npu.npu_swiglu_quant(
            x, smooth_scales=smooth, group_index=ends, quant_mode=1
        ),
        swiglu_by_group,
        lambda n: [normal(n, 16), scales(2, 8), int32([n // 3, n])],
        slack=1,
    ),
    "_npu_quantize_per_tensor": without_gradients(
        written_in_int8(npu._npu_quantize_per_tensor),
        lambda x, scale, offset: saturated(x / scale + offset),
        lambda n: [normal(n, 8), scales(8).double(), int8(8)],
        slack=1,
    ),
    "_npu_quant_rms_norm": without_gradients(
        written_in_int8(npu._npu_quant_rms_norm),
        lambda x, gamma, beta, scale, offset: saturated(
            (F.rms_norm(x, [8], gamma, 1e-5) + beta) / scale + offset
        ),
        lambda n: [normal(n, 8), normal(8), normal(8), scales(1).double(), int8(1)],
        slack=1,
    ),
    "batch_norm_gather_stats_update": without_gradients(
        gathered_statistics,
        statistics,
        lambda n: [
            normal(n, 3),
            normal(2, 3),
            normal(2, 3).abs() + 8,
            *normal(2, 3),
            int32([3, 5]),
        ],
        FLOAT32,
    ),
    "dropout_with_add_softmax": Case(
        lambda x, bias: npu.npu_dropout_with_add_softmax(x, bias, 0.5, 0, -1)[::-1],
        softmax_and_bits,
        lambda n: [normal(n, 8), normal(n, 8)],
        (0, 1),
    ),
    "copy_memory_": without_gradients(npu.copy_memory_, lambda _, x: x, lambda n: [*normal(2, n)]),
    "slice out": without_gradients(
        lambda x: npu.npu_slice(x, [0, 1], [-1, 3], out=x.new_empty(0)),
        lambda x: x[:, 1:4],
        rows(8),
    ),
    "incre_flash_attention": without_gradients(
        lambda *t: npu.npu_incre_flash_attention(
            *t, num_heads=2, input_layout="BNSD", scale_value=0.25, actual_seq_lengths=[3]
        ),
        lambda q, k, v: F.scaled_dot_product_attention(q, k[:, :, :3], v[:, :, :3]),
        lambda n: [normal(n, 2, 1, 16), *normal(2, n, 2, 5, 16)],
    ),
    "ring_attention_update": without_gradients(
        ring_step,
        sequence_first_attention,
        lambda n: [normal(n, 3, 32) / 4, *normal(2, 4, 3, 32)],
    ),
    "moe_finalize_routing": without_gradients(
        lambda x, skip, *others: npu.npu_moe_finalize_routing(x, skip, None, *others),
        finalized,
        lambda n: [
            *(normal(2 * n, 8), normal(n, 8), normal(3, 8), normal(n, 2)),
            torch.randperm(2 * n).int(),
            torch.randint(3, (n, 2)).int(),
        ],
    ),
    "slice": Case(lambda x: npu.npu_slice(x, [0, 1], [-1, 3]), lambda x: x[:, 1:4], rows(8)),
    "indexing": Case(
        lambda x: npu.npu_indexing(x, [0, 6, 0, 1], [0, 1, 0, 2], [1, -2, 1, 1], 0, 0, 1, 4, 8),
        lambda x: x[..., [6, 4, 2], None, 1],
        rows(8, 3),
    ),
    "one_hot": without_gradients(
        lambda x: npu.npu_one_hot(x, -1, 5, 3, 1),
        lambda x: 1.0 + 2 * F.one_hot(x.long(), 5),
        lambda n: [torch.randint(0, 5, (n,), dtype=torch.int32)],
        FLOAT32,
    ),
    "linear": Case(
        npu.npu_linear,
        lambda x, w, b: x @ w.T + b,
        lambda n: [normal(n, 8), normal(3, 8), normal(3)],
    ),
    "bmmV2": Case(
        lambda a, b: npu.npu_bmmV2(a, b, []),
        torch.bmm,
        lambda n: [normal(2, n, 4), normal(2, 4, 3)],
    ),
    "confusion_transpose": Case(
        lambda x: npu.npu_confusion_transpose(x, [0, 2, 1], [len(x), 2, 4], False),
        lambda x: x.unflatten(1, (2, 4)).mT,
        rows(8),
    ),
    "transpose": Case(lambda x: npu.npu_transpose(x, [1, 0]), torch.t, rows(8)),
    "broadcast": Case(
        lambda x: npu.npu_broadcast(x, [len(x), 3]), lambda x: x.repeat(1, 3), rows(1)
    ),
    "pad": Case(lambda x: npu.npu_pad(x, [1, 2, 0, 3]), lambda x: F.pad(x, [0, 3, 1, 2]), rows(4)),
    "max": extreme("max"),
    "min": extreme("min"),
    "sort_v2": Case(npu.npu_sort_v2, lambda x: x.T.msort().T, rows(4), dtypes=FLOAT32),
    "silu": Case(npu.npu_silu, lambda x: x * x.sigmoid(), rows(8)),
    "silu_": without_gradients(npu.npu_silu_, lambda x: x * x.sigmoid(), rows(8)),
    "mish": Case(npu.npu_mish, lambda x: x * x.exp().log1p().tanh(), rows(8)),
    "layer_norm_eval": Case(
        lambda x: npu.npu_layer_norm_eval(x, [8]),
        lambda x: (x - x.mean(1, True)) / (x.var(1, correction=0, keepdim=True) + 1e-5).sqrt(),
        rows(8),
    ),
    "softmax_cross_entropy_with_logits": Case(
        npu.npu_softmax_cross_entropy_with_logits,
        lambda x, labels: F.cross_entropy(x, labels, reduction="none"),
        lambda n: [normal(n, 8), normal(n, 8).softmax(1)],
    ),
    "alloc_float_status": zero_status(npu.npu_alloc_float_status),
    "get_float_status": zero_status(npu.npu_get_float_status),
    "clear_float_status": zero_status(npu.npu_clear_float_status),
    "iou": without_gradients(npu.npu_iou, iou, lambda n: [boxes(n), boxes(3)]),
    "ptiou": without_gradients(npu.npu_ptiou, iou, lambda n: [boxes(n), boxes(3)]),
    "giou": Case(npu.npu_giou, giou, matched_boxes, dtypes=FLOAT32),
    "diou": Case(npu.npu_diou, diou, matched_boxes, dtypes=FLOAT32),
    "deep_norm": Case(
        npu.npu_deep_norm,
        deep_norm,
        lambda n: [normal(n, 8), normal(n, 8), normal(8), normal(8)],
        (2,),
        result_dtype=torch.float32,
    ),
    "group_norm_silu": Case(lambda *t: npu.npu_group_norm_silu(*t, 2), group_norm, images),
    "group_norm_swish": Case(
        lambda x, *affine: npu.npu_group_norm_swish(x, 2, *affine, swish_scale=2.0),
        lambda *tensors: group_norm(*tensors, 2.0),
        images,
    ),
    **{
        name: without_gradients(
            op,
            add_rms_norm,
            lambda n: [normal(n, 8), normal(n, 8), normal(8)],
            result_dtype=torch.float32,
        )
        for name, op in [
            ("add_rms_norm_v2", lambda *t: add_rms_norm_in_place(*(each.clone() for each in t))),
            ("add_rms_norm_v2_functional", npu.npu_add_rms_norm_v2_functional),
        ]
    },
    "batch_norm_reduce": without_gradients(
        lambda x: npu.batch_norm_reduce(x, 1e-5),
        lambda x: (torch.einsum("nchw->c", x), torch.einsum("nchw,nchw->c", x, x)),
        rows(3, 2, 2),
        result_dtype=torch.float32,
    ),
    "renorm_backward": without_gradients(
        lambda grad, x: npu.npu_renorm_backward(grad, x, 3, 0, 1.5),
        renorm_gradient,
        lambda n: [normal(n, 4), normal(n, 4)],
        FLOAT32,
    ),
    "fused_linear_online_max_sum": SPLIT_LOSS,
    "fused_cross_entropy_loss_with_max_sum": SPLIT_LOSS,
    "fused_linear_cross_entropy_loss_with_max_sum_backward": SPLIT_LOSS,
    "gelu_mul": Case(npu.npu_gelu_mul, lambda x: F.gelu(x[:, :4]) * x[:, 4:], rows(8)),
    "gather_sparse_index": Case(
        npu.npu_gather_sparse_index,
        lambda x, i: x[i],
        lambda n: [normal(5, 8), torch.arange(n) % 5],
    ),
    "masked_softmax_with_rel_pos_bias": Case(
        lambda *tensors: npu.npu_masked_softmax_with_rel_pos_bias(*tensors, 0.5),
        lambda x, mask, bias: (x / 2 + mask[:, None] + bias).softmax(-1),
        lambda n: [normal(n, 2, 3, 4, 4), normal(2, 4, 4), normal(3, 4, 4)],
    ),
    "ffn": Case(
        experts_ffn,
        swiglu_experts,
        lambda n: [normal(n, 8) / 2, normal(2, 8, 6), normal(2, 3, 8)],
        dtypes=HALVES,
    ),
    "ffn with int8 weights": without_gradients(
        lambda x, a, b, s, t: npu.npu_ffn(x, a, b, "relu", antiquant_scale1=s, antiquant_scale2=t),
        lambda x, a, b, s, t: (x @ (a * s)).relu() @ (b * t),
        lambda n: [normal(n, 8), int8(8, 4), int8(4, 8), *(scales(k).double() / 8 for k in (4, 8))],
    ),
    "prefetch": Case(lambda x: (npu.npu_prefetch(x, None, 64), x + 0)[1], lambda x: x, rows(8)),
    "moe_compute_expert_tokens": without_gradients(
        lambda x: npu.npu_moe_compute_expert_tokens(x, 5),
        lambda x: x.bincount(minlength=5).cumsum(0).int(),
        lambda n: [torch.randint(0, 5, (n,), dtype=torch.int32).sort().values],
    ),
    "moe_init_routing": without_gradients(
        lambda x, *indices: npu.npu_moe_init_routing(x, *indices, len(x)), routed, routing
    ),
    "moe_gating_top_k_softmax_v2": without_gradients(
        lambda x: npu.npu_moe_gating_top_k_softmax_v2(x, k=2, renorm=1)[:2],
        lambda x: (x.topk(2).values.softmax(-1), x.topk(2).indices),
        rows(8),
        FLOAT32,
    ),
    "group_quant": without_gradients(
        npu.npu_group_quant,
        lambda x, scale, _: torch.cat([x[:2] * scale[0], x[2:] * scale[1]]).round().to(torch.int8),
        lambda n: [normal(n, 8), 100 * scales(2, 8), int32([min(2, n), n])],
        slack=1,
    ),
    "fusion_attention_v2": Case(lambda *t: attention_v2(*t)[0], attention, heads),
    "fusion_attention_grad_v2": without_gradients(
        attention_gradients, exact_attention_gradients, heads
    ),
    "dynamic_quant_asymmetric": without_gradients(
        npu.npu_dynamic_quant_asymmetric, asymmetric, rows(16), slack=1
    ),
    "get_storage_size": Case(
        lambda x: x + npu.get_storage_size(x[:, :2]),
        lambda x: x + x.numel(),
        rows(2),
        dtypes=FLOAT32,
    ),
}
