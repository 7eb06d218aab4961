"""The inference ops in plain PyTorch, written for clarity, one token or one request at a time."""

import math

import torch


def attention(query, key, value, scale, hidden=None, bias=None, sinks=None):
    """One request, with tensors as `[tokens, heads, width]`. Returns the output and the lse."""
    group = query.size(1) // key.size(1)
    key, value = (each.repeat_interleave(group, 1) for each in (key, value))
    scores = torch.einsum("qnd,knd->nqk", query, key) * scale
    if bias is not None:
        scores = scores + bias
    if hidden is not None:
        scores = scores.masked_fill(hidden, -math.inf)
    if sinks is not None:
        scores = torch.cat([scores, sinks.view(-1, 1, 1).expand(-1, len(query), 1)], -1)
    weights = scores.softmax(-1).nan_to_num()[..., : len(key)]
    lse = scores.logsumexp(-1).T.unsqueeze(-1)
    return torch.einsum("nqk,knd->qnd", weights, value), lse.where(lse.isfinite(), math.inf)


def outside(queries, keys, before=math.inf, after=0, aligned_at_end=True):
    """True for the keys that are outside each query's window."""
    position = torch.arange(queries).unsqueeze(1) + (keys - queries if aligned_at_end else 0)
    distance = torch.arange(keys) - position
    return (distance > after) | (distance < -before)


def cached(cache, blocks, count, first=0):
    """A request's tokens, from a cache of shape `[blocks, block_size, ...]`."""
    return cache[blocks.long()].flatten(0, 1)[first : first + count]


def paged_attention(query, key_cache, value_cache, table, queries, keys, scale, **options):
    """Packed requests, with `queries` and `keys` tokens each. It is causal by default."""
    window, results = options.pop("window", {}), []
    for part, blocks, count in zip(query.split(queries), table, keys, strict=False):
        key, value = (cached(cache, blocks, count) for cache in (key_cache, value_cache))
        hidden = outside(len(part), count, **window)
        results.append(attention(part, key, value, scale, hidden, **options))
    return [torch.cat(each) for each in zip(*results, strict=True)]


def self_attention(query, key, value, lengths, scale, causal):
    parts = zip(*(each.split(lengths.tolist()) for each in (query, key, value)), strict=True)
    return torch.cat(
        [attention(q, k, v, scale, outside(len(q), len(k)) & causal)[0] for q, k, v in parts]
    )


def stored(cache, rows, slots):
    cache = cache.clone()
    for row, slot in zip(rows, slots.tolist(), strict=True):
        if slot >= 0:
            cache[slot // cache.size(1), slot % cache.size(1)] = row
    return cache


def to_nz(cache, tile=16):
    """From `[blocks, block_size, ...]` to `[blocks, width / tile, block_size, tile]`."""
    return cache.flatten(2).unflatten(2, (-1, tile)).transpose(1, 2).contiguous()


def attention_update(lse, parts):
    weights = torch.stack(lse).softmax(0).unsqueeze(-1)
    return (weights * torch.stack(parts)).sum(0), torch.stack(lse).logsumexp(0)


def top_k_top_p(logits, p, k):
    """From the likeliest word down, until the words before it hold `p`."""
    result = torch.full_like(logits, -math.inf)
    for row, scores in enumerate(logits):
        kept = (scores >= scores.topk(int(k[row])).values[-1]).nonzero().flatten()
        kept = kept[scores[kept].argsort(stable=True).flip(0)]
        chance = scores[kept].softmax(0)
        kept = kept[chance.cumsum(0) - chance < p[row]]
        result[row, kept] = scores[kept]
    return result


def to_int8(values):
    return values.round().clamp(-128, 127).to(torch.int8)


def dynamic_quant(x, highest=127):
    scale = x.abs().amax(-1) / highest
    return to_int8(x / scale.unsqueeze(-1)), scale


def pack_int4(values):
    nibbles = (values.long() % 16).unflatten(-1, (values.size(-1) // 8, 8))
    return (nibbles * 16 ** torch.arange(8)).sum(-1).to(torch.int32)


def rms_norm(x, gamma, epsilon=1e-6):
    return torch.nn.functional.rms_norm(x, gamma.shape, gamma, epsilon)


def unpack_int4(packed):
    nibbles = (packed.long().unsqueeze(-1) >> 4 * torch.arange(8)) % 16
    return torch.where(nibbles > 7, nibbles - 16, nibbles).flatten(-2)


def turned(x, angles, neighbours=False):
    """As a product of complex numbers. `angles` are on the unit circle, or near it."""
    width = 2 * angles.size(-1)
    part = x[..., :width]
    pairs = (part[..., ::2], part[..., 1::2]) if neighbours else part.chunk(2, -1)
    result = torch.complex(*pairs) * angles
    parts = result.real, result.imag
    part = torch.stack(parts, -1).flatten(-2) if neighbours else torch.cat(parts, -1)
    return torch.cat([part, x[..., width:]], -1)


def interleave_rope(x, cos, sin):
    """For tables whose two halves are equal, as a model's are."""
    result = turned(x, torch.complex(cos, sin).chunk(2, -1)[0], neighbours=True)
    return torch.cat([result[..., ::2], result[..., 1::2]], -1)


def best(scores, count):
    """The places of the largest, of which the first wins a tie."""
    return sorted(range(len(scores)), key=lambda place: -scores[place])[:count]


def in_best_groups(scores, groups, kept, summed):
    totals = [sum(sorted(group.tolist())[-summed:]) for group in scores.chunk(groups)]
    flags = torch.tensor([group in best(totals, kept) for group in range(groups)])
    return flags.repeat_interleave(len(scores) // groups)
