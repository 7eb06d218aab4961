"""What the vendor's documents say that each op computes, in plain PyTorch on the CPU."""

import math

import torch
import torch.nn.functional as F


def rms_norm(x, gamma, epsilon=1e-6):
    axes = tuple(range(-gamma.dim(), 0))
    rstd = 1 / torch.sqrt((x * x).mean(axes, keepdim=True) + epsilon)
    return x * rstd * gamma, rstd


def add_rms_norm(x1, x2, gamma, epsilon=1e-6):
    return *rms_norm(x1 + x2, gamma, epsilon), x1 + x2


def add_layer_norm(x1, x2, gamma, beta, epsilon=1e-5):
    x = x1 + x2
    variance, mean = torch.var_mean(x.flatten(-gamma.dim()), -1, correction=0, keepdim=True)
    return F.layer_norm(x, gamma.shape, gamma, beta, epsilon), mean, (variance + epsilon) ** -0.5, x


def gelu(x, approximate="none"):
    if approximate == "none":
        return x * (1 + torch.erf(x / math.sqrt(2))) / 2
    return x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


def fast_gelu(x):
    return x / (1 + torch.exp(-1.702 * x))


def swiglu(x, dim=-1):
    a, b = x.chunk(2, dim)
    return a / (1 + torch.exp(-a)) * b


def geglu(x, dim=-1, approximate=1, activate_left=False):
    left, right = x.chunk(2, dim)
    activated = gelu(left if activate_left else right, ["none", "tanh"][approximate])
    return activated * (right if activate_left else left), activated


def rotary_mul(x, r1, r2, rotary_mode="half"):
    width = x.shape[-1]
    turn = torch.zeros(width, width, dtype=x.dtype)
    for pair in range(width // 2):
        a, b = (pair, pair + width // 2) if rotary_mode == "half" else (2 * pair, 2 * pair + 1)
        turn[b, a], turn[a, b] = -1, 1
    return x * r1 + (x @ turn) * r2


def cross_entropy_loss(x, target, weight=None, **options):
    loss = F.cross_entropy(x, target, weight, **options)
    return loss.reshape(-1), x - x.logsumexp(1, keepdim=True), x.new_empty(0), x.new_empty(0)


def moe_token_permute(tokens, indices, num_out_tokens=None):
    experts = indices.flatten().tolist()
    order = sorted(range(len(experts)), key=experts.__getitem__)
    k = len(experts) // len(tokens)
    rows = torch.stack([tokens[choice // k] for choice in order])
    inverse = [order.index(choice) for choice in range(len(order))]
    return rows[: num_out_tokens or None], torch.tensor(inverse, dtype=torch.int32)


def moe_token_unpermute(permuted, sorted_indices, probs=None):
    dropped = torch.zeros_like(permuted[0])
    rows = torch.stack([permuted[i] if i < len(permuted) else dropped for i in sorted_indices])
    return rows if probs is None else (rows.view(*probs.shape, -1) * probs[..., None]).sum(1)


def grouped_matmul(x, weight, group_list):
    ends = group_list.tolist()
    return torch.cat([x[a:b] @ w for a, b, w in zip([0, *ends], ends, weight, strict=False)])


def scatter_nd_update(x, indices, updates):
    result = x.clone()
    for coordinates, update in zip(indices.tolist(), updates, strict=True):
        result[tuple(coordinates)] = update
    return result


def adam(grad, var, m, v, nesterov):
    """With lr 0.1, betas 0.8 and 0.9, their powers 0.6 and 0.7, and epsilon 0.01."""
    m, v = 0.8 * m + 0.2 * grad, 0.9 * v + 0.1 * grad * grad
    direction = 0.8 * m + 0.2 * grad if nesterov else m
    return var - 0.1 * 0.3**0.5 / 0.4 * direction / (v.sqrt() + 0.01), m, v


def adam_w(grad, var, m, v):
    """With lr and decay 0.1, both betas 0.9, their powers 0.45, and epsilon 0.001."""
    m, v = 0.9 * m + 0.1 * grad, 0.9 * v + 0.1 * grad * grad
    return 0.99 * var - 0.1 * (m / 0.55) / ((v / 0.55).sqrt() + 1e-3), m, v


def bert_adam(grad, var, m, v):
    """With the settings of `adam_w`."""
    m, v = 0.9 * m + 0.1 * grad, 0.9 * v + 0.1 * grad * grad
    return 0.99 * var - 0.1 * m / (v.sqrt() + 1e-3), m, v


def attention(query, key, value, *, scale=1.0, excluded=None, pse=None, sink=None, factors=1):
    """In layout BNSD. It returns the result, and the maximum and the sum of each softmax."""
    group = query.shape[1] // key.shape[1]
    key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
    scores = (query @ key.mT + (0 if pse is None else pse)) * scale
    if excluded is not None:
        scores = scores.masked_fill(excluded, -math.inf)
    if sink is not None:
        scores = torch.cat([scores, sink.view(-1, 1, 1).expand(*scores.shape[:3], 1)], -1)
    maximum = scores.detach().amax(-1, keepdim=True).clamp(min=torch.finfo(torch.float32).min)
    weights = (scores - maximum).exp()
    total = weights.sum(-1, keepdim=True)
    probabilities = (weights / total.where(total > 0, 1))[..., : key.shape[2]]
    return probabilities * factors @ value, maximum, total


def excluded_by(keeps, queries, keys):
    """The mask that excludes each key j from each query i unless `keeps(i, j)`."""
    return ~keeps(torch.arange(queries)[:, None], torch.arange(keys)[None, :])
