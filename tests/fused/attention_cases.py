"""Rows for attention in inference, its caches, and sampling."""

from functools import cache, partial

import inference_formulas as formulas
import torch
import torch_npu
from fused_rows import FLOATS, int32, normal, without_gradients

BLOCK, HEADS, KEY_HEADS, WIDTH, SCALE = 16, 4, 2, 8, 0.25
KEYS = [21, 18]
HEAD_OPTIONS = {"num_heads": HEADS, "num_kv_heads": KEY_HEADS, "scale_value": SCALE}


@cache
def triangle():
    """The mask that sparse modes 2 to 4 take. It is shared, since it has four million elements."""
    return torch.ones(2048, 2048, dtype=torch.int8).triu(1)


def caches():
    return [*normal(2, 5, BLOCK, KEY_HEADS, WIDTH)]


def block_table(requests=2):
    return torch.stack([torch.randperm(5)[:2] for _ in range(requests + 1)])[1:].int()


def halves(n):
    return [n // 2, n - n // 2]


def decoding_arguments(n):
    return [normal(n, HEADS, 1, WIDTH), *caches(), block_table(n)]


def decoding_formula(query, key_cache, value_cache, table, keys=None):
    keys = [KEYS[0]] * len(query) if keys is None else keys.tolist()
    if not keys:
        return query, query[..., :1]
    results = formulas.paged_attention(
        query.flatten(1, -2), key_cache, value_cache, table, 1, keys, SCALE
    )
    return results[0].view(query.shape), results[1].unsqueeze(-1)


def fused_infer(version, form, query, key_cache, value_cache, table):
    """Decodes with `form` "" directly, and else with `.out` and the help of the op so named."""
    name = f"npu_fused_infer_attention_score{version}"
    names = ["num_heads", "softmax_lse_flag", "scale", "actual_seq_lengths_kv"]
    if version:
        names = ["num_query_heads", "return_softmax_lse", "softmax_scale", "actual_seq_kvlen"]
    layout = {"input_layout": "BNSD", "block_table": table, "num_key_value_heads": KEY_HEADS}
    layout |= {names[0]: HEADS, names[1]: True}
    options = layout | {names[2]: SCALE, names[3]: KEYS[:1], "block_size": BLOCK}
    tensors = query, key_cache.flatten(2), value_cache.flatten(2)
    if not form:
        return getattr(torch_npu, name)(*tensors, **options)
    out = getattr(torch_npu, f"_{name}_infer_output")(query, tensors[2], **layout)
    if form == "workspace":
        options[form] = getattr(torch_npu, f"_{name}_get_max_workspace")(*tensors, **options)
    return getattr(torch_npu, name).out(*tensors, **options, out=out)


def fused_infer_rows(version):
    name = f"fused_infer_attention_score{version}"
    forms = {
        name: "",
        f"_npu_{name}_infer_output": "out",
        f"_npu_{name}_get_max_workspace": "workspace",
    }
    return {
        row: without_gradients(
            partial(fused_infer, version, form), decoding_formula, decoding_arguments
        )
        for row, form in forms.items()
    }


def prompt_attention(query, key, value, bias):
    return torch_npu.npu_prompt_flash_attention(
        query, key, value, pse_shift=bias, num_heads=HEADS, scale_value=SCALE, input_layout="BSND"
    )


def atb_decode(query, key_cache, value_cache, table, keys, out, with_workspace=False):
    arguments = (query, key_cache, value_cache, KEY_HEADS, HEADS, SCALE, table, keys, out)
    workspace = torch_npu._npu_paged_attention_get_workspace(*arguments) if with_workspace else None
    torch_npu._npu_paged_attention(*arguments, workspace=workspace)
    return out


def atb_decode_row(op):
    return without_gradients(
        op,
        lambda *tensors: decoding_formula(*tensors[:-1])[0],
        lambda n: [
            normal(n, HEADS, WIDTH),
            *caches(),
            block_table(n),
            torch.randint(1, 2 * BLOCK, (n,), dtype=torch.int32),
            normal(n, HEADS, WIDTH),
        ],
    )


def additive(hidden):
    return torch.zeros(hidden.shape, dtype=torch.float64).masked_fill(hidden, -10000)


def split_fuse_row(op):
    def call(*tensors):
        op(*tensors[:-1], **HEAD_OPTIONS, out=tensors[-1])
        return tensors[-1]

    def formula(query, key_cache, value_cache, table, keys, mask, queries, out):
        lengths = queries.tolist(), keys.tolist()
        return formulas.paged_attention(query, key_cache, value_cache, table, *lengths, SCALE)[0]

    def arguments(n):
        hidden = [
            formulas.outside(q, 32, after=k - 32) for q, k in zip(halves(n), KEYS, strict=True)
        ]
        query, out = normal(2, n, HEADS, WIDTH)
        mask = additive(torch.cat(hidden))
        return [query, *caches(), block_table(), int32(KEYS), mask, int32(halves(n)), out]

    return without_gradients(call, formula, arguments)


def self_attention_row(op, causal):
    def call(*tensors):
        op(*tensors[:-1], **HEAD_OPTIONS, out=tensors[-1])
        return tensors[-1]

    def arguments(n):
        query, out = normal(2, n, HEADS, WIDTH)
        mask = [additive(formulas.outside(n, n))] if causal else []
        return [query, *normal(2, n, KEY_HEADS, WIDTH), *mask, int32(halves(n)), out]

    return without_gradients(
        call, lambda *x: formulas.self_attention(*x[:3], x[-2], SCALE, causal), arguments
    )


def slots(n):
    """The second token is padding."""
    return torch.randperm(5 * BLOCK)[:n].masked_fill(torch.arange(n) == 1, -1).int()


def scatter_row(op, layout=lambda cache: cache):
    def call(key, value, key_cache, value_cache, places):
        op(key, value, key_cache, value_cache, places)
        return key_cache, value_cache

    def formula(key, value, key_cache, value_cache, places):
        def plain(cache):  # With 16 elements a token, an NZ cache has one tile.
            return cache.reshape(5, BLOCK, KEY_HEADS, WIDTH)

        pairs = (key_cache, key), (value_cache, value)
        return [layout(formulas.stored(plain(cache), rows, places)) for cache, rows in pairs]

    return without_gradients(
        call,
        formula,
        lambda n: [*normal(2, n, KEY_HEADS, WIDTH), *map(layout, caches()), slots(n)],
        FLOATS,
    )


def gather(key_cache, value_cache, table, lengths, key, value, offsets):
    torch_npu.npu_gather_pa_kv_cache(
        key_cache, value_cache, table, lengths, key, value, seq_offset=offsets
    )
    return key, value


def gather_formula(key_cache, value_cache, table, lengths, key, value, offsets):
    requests = list(zip(table, lengths.tolist(), offsets.tolist(), strict=True))
    return [
        torch.cat([formulas.cached(cache, *request) for request in requests])
        for cache in (key_cache, value_cache)
    ]


CASES = {
    **fused_infer_rows(""),
    **fused_infer_rows("_v2"),
    "prompt_flash_attention": without_gradients(
        prompt_attention,
        lambda q, k, v, bias: formulas.attention(q[0], k[0], v[0], SCALE, bias=bias[0])[0][None],
        lambda n: [
            normal(1, n, HEADS, WIDTH),
            *normal(2, 1, 5, HEADS, WIDTH),
            normal(1, HEADS, n, 5),
        ],
    ),
    "_npu_paged_attention": atb_decode_row(atb_decode),
    "_npu_paged_attention_get_workspace": atb_decode_row(partial(atb_decode, with_workspace=True)),
    "_npu_paged_attention_splitfuse": split_fuse_row(torch_npu._npu_paged_attention_splitfuse),
    "_npu_paged_attention_splitfuse_v2": split_fuse_row(
        torch_npu._npu_paged_attention_splitfuse_v2
    ),
    "_npu_flash_attention": self_attention_row(torch_npu._npu_flash_attention, True),
    "_npu_flash_attention_v3": self_attention_row(torch_npu._npu_flash_attention_v3, True),
    "_npu_flash_attention_unpad": self_attention_row(torch_npu._npu_flash_attention_unpad, False),
    "_npu_flash_attention_unpad_v2": self_attention_row(
        torch_npu._npu_flash_attention_unpad_v2, False
    ),
    "attention_update": without_gradients(
        lambda a, b, x, y: torch_npu.npu_attention_update([a, b], [x, y], 1),
        lambda a, b, x, y: formulas.attention_update([a, b], [x, y]),
        lambda n: [*torch.randn(2, n), *normal(2, n, 8)],
        FLOATS,
    ),
    "scatter_pa_kv_cache": scatter_row(
        partial(torch_npu.npu_scatter_pa_kv_cache, cache_mode="Norm")
    ),
    "scatter_pa_kv_cache nz": scatter_row(torch_npu.npu_scatter_pa_kv_cache, formulas.to_nz),
    "_npu_reshape_and_cache": scatter_row(torch_npu._npu_reshape_and_cache),
    "_npu_reshape_and_cache nz": scatter_row(torch_npu._npu_reshape_and_cache, formulas.to_nz),
    "scatter_pa_cache": without_gradients(
        lambda cache, key, places: torch_npu.npu_scatter_pa_cache(key, places, key_cache=cache),
        formulas.stored,
        lambda n: [caches()[0], normal(n, KEY_HEADS, WIDTH), slots(n)],
    ),
    "gather_pa_kv_cache": without_gradients(
        gather,
        gather_formula,
        lambda n: [
            *caches(),
            block_table(),
            int32(halves(n)),
            *normal(2, n, KEY_HEADS, WIDTH),
            int32([BLOCK, 0]),
        ],
    ),
    "top_k_top_p": without_gradients(
        torch_npu.npu_top_k_top_p,
        formulas.top_k_top_p,
        lambda n: [
            normal(n, 12),
            torch.linspace(0.3, 0.9, n).double(),
            (torch.arange(n) * 5 % 12 + 1).int(),
        ],
        FLOATS,
    ),
}
