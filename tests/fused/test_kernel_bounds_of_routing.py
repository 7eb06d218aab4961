"""The bounds in the host code of the kernels for routing, training and fused collectives.

A row is a call, the card's words, what it accepts, and the change to that which it refuses.
"""

import itertools
import os
import re
import warnings
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from unittest import mock

import pytest
import torch
import torch.distributed as dist
import torch_npu as npu

import foothill
from foothill import _C

HALF, BF16, FLOAT = torch.half, torch.bfloat16, torch.float32
UNUSED_LINES = itertools.count(1000, 100)


def ones(*shape, dtype=HALF):
    return torch.ones(shape, dtype=dtype, device="npu")


def ints(*shape, dtype=torch.int32):
    return torch.zeros(shape, dtype=dtype, device="npu")


def gate(experts=256, hashed=False, **options):
    tables = {"input_ids": ints(2), "tid2eid": ints(1, 2)} if hashed else {}
    npu.npu_moe_gating_top_k(ones(2, experts), 2, **tables, **options)


def route(tokens=3, **options):
    npu.npu_moe_init_routing_v2(ones(tokens, 4), ints(tokens, 2), **{"expert_num": 4} | options)


def re_route(hidden=8, scales=FLOAT, **options):
    scales = ones(2, dtype=scales)
    npu.npu_moe_re_routing(ones(2, hidden), ints(1, 2) + 1, per_token_scales=scales, **options)


def permute_by_map(tokens, probs):
    marked, probs = ones(2, 1, dtype=torch.bool), ones(2, 1, dtype=probs)
    npu.npu_moe_token_permute_with_routing_map(ones(2, 8, dtype=tokens), marked, probs=probs)


def unpermute_backward(tokens):
    npu.npu_moe_token_unpermute(ones(tokens, 8).requires_grad_(), ints(tokens)).sum().backward()


def loss(target):
    npu.npu_cross_entropy_loss(ones(2, 3), ints(2, dtype=target))


def softmax(rows=32, keys=32, mask_rows=None):
    mask = ints(1, 1, mask_rows or rows, keys, dtype=torch.bool)
    npu.npu_scaled_masked_softmax(ones(1, 2, rows, keys), mask)


@cache
def group(ranks):
    backend = dist.new_group(list(range(ranks)))._get_backend(torch.device("npu"))
    return backend.get_hccl_comm_name(0)


def all_reduce(ranks=2, batch=(2,), **options):
    for name, shape in ("bias", (4,)), ("x3", (2, 4)):
        options[name] = ones(*shape, dtype=options[name]) if name in options else None
    npu.npu_mm_all_reduce_base(ones(*batch, 8), ones(8, 4), group(ranks), **options)


def product(op, ranks=2, k=256, transposed=False, dtype=HALF, bias=None, **options):
    x = ones(k, ranks).t() if transposed else ones(ranks, k, dtype=dtype)
    scale = None if dtype.is_floating_point else ones(1, 4, dtype=FLOAT)
    bias = bias and ones(4, dtype=bias)
    op(x, ones(k, 4, dtype=dtype), group(ranks), ranks, bias=bias, x2_scale=scale, **options)


gather = partial(product, npu.npu_all_gather_base_mm)
scatter = partial(product, npu.npu_mm_reduce_scatter_base)


def dispatch(ranks=2, tokens=2, hidden=1024, k=2, experts=48, weights=True, **options):
    options["expert_scales"] = ones(tokens, k, dtype=FLOAT) if weights else None
    if options.pop("masked", False):
        options["x_active_mask"] = ones(tokens, dtype=torch.bool)
    if "scales" in options:
        options |= {"scales": ones(experts, hidden, dtype=options["scales"]), "quant_mode": 2}
    op = options.pop("op", npu.npu_moe_distribute_dispatch_v2)
    with mock.patch.dict(os.environ, options.pop("env", {"HCCL_BUFFSIZE": "4096"})):
        op(ones(tokens, hidden), ints(tokens, k), group(ranks), ranks, 0, experts, **options)


def combine(tokens=2, hidden=1024, shared=HALF):
    ids, weights = ints(tokens, 1), ones(tokens, 1, dtype=FLOAT)
    inputs = ones(2 * tokens, hidden), ids, ints(256 * tokens), ints(2), weights
    shared = ones(tokens, hidden, dtype=shared)
    npu.npu_moe_distribute_combine_v2(*inputs, group(2), 2, 0, 2, shared_expert_x=shared)


PADS = {"drop_pad_mode": 1, "expert_capacity": 3}
COUNTS = {"expert_tokens_num_flag": True, "expert_tokens_num_type": 1}
ALONE = [
    (gate, "align is: 4096", {"group_count": 64}, {"group_count": 128}),
    (gate, "align is: 4096", {"group_count": 128, "k_group": 128}, {"k_group": 127}),
    (gate, "hash mode", {"hashed": True, "group_count": 2, "k_group": 2}, {"k_group": 1}),
    (route, "greater than 0", {"active_expert_range": [0, 2]}, {"expert_num": -1}),
    (route, "equal to 10240", {"expert_num": 10240}, {"expert_num": 10241}),
    (route, "to 5120", {"expert_num": 5120, "expert_tokens_num_type": 2}, {"expert_num": 5121}),
    (route, "at most the 3 rows", PADS, {"expert_capacity": 4}),
    (route, "at most the 1 rows", PADS | {"tokens": 0}, {"tokens": 1}),
    (route, "num_type should be 1", PADS | COUNTS, {"expert_tokens_num_type": 0}),
    (route, "active_num should be", {"active_num": -1}, {"active_num": -2}),
    (re_route, "tokenSize should", {"hidden": 16384}, {"hidden": 16385}),
    (re_route, "expertTokenNumType", {}, {"expert_token_num_type": 0}),
    (re_route, "idxType", {}, {"idx_type": 1}),
    (re_route, "per_token_scales not implemented", {}, {"scales": HALF}),
    (permute_by_map, "probs not implemented", {"tokens": BF16, "probs": FLOAT}, {"tokens": HALF}),
    (permute_by_map, "probs not implemented", {"tokens": BF16, "probs": BF16}, {"tokens": FLOAT}),
    (unpermute_backward, "input shape has 0", {"tokens": 1}, {"tokens": 0}),
    (loss, "target not implemented", {"target": torch.int64}, {"target": torch.int32}),
]
HAZARDS_ALONE = [
    (softmax, "multiples of 32", {"keys": 4096}, {"keys": 4128}),
    (softmax, "multiples of 32", {"rows": 48}, {"rows": 40}),
    (softmax, "multiples of 32", {"keys": 48}, {"keys": 40}),
]

PRODUCTS = [
    (op, *row)
    for op in (gather, scatter)
    for row in [
        ("should be in [2, 4, 8, 16, 32]", {"ranks": 4}, {"ranks": 3}),
        ("k-axis should be in range", {"k": 256}, {"k": 255}),
        ("k-axis should be in range", {"k": 65534}, {"k": 65535}),
        ("k-axis should be in range", {"k": 8, "comm_mode": "aiv"}, {"comm_mode": "ai_cpu"}),
        ("should not be transposed", {}, {"transposed": True}),
        ("bias not implemented", {}, {"bias": FLOAT}),
        ("comm_turn should be 0", {}, {"comm_turn": 1}),
        ("quantization not", {"dtype": torch.int8, "comm_mode": "aiv"}, {"comm_mode": None}),
    ]
]
LAYERED = {"ranks": 16, "comm_alg": "hierarchy"}
LAYERED_BY_VARIABLES = {"HCCL_INTRA_PCIE_ENABLE": "1", "HCCL_INTRA_ROCE_ENABLE": "0"}
SECOND_MESH = {"comm_alg": "fullmesh_v2"}
FIRST_VERSION = {"op": npu.npu_moe_distribute_dispatch}
IN_GROUPS = {
    "a2": [
        *PRODUCTS,
        (gather, "world_size value is 16", {"ranks": 8}, {"ranks": 16}),
        (all_reduce, "Rank size 3", {"ranks": 4}, {"ranks": 3}),
        (all_reduce, "Rank size 16", {"ranks": 8}, {"ranks": 16}),
        (all_reduce, "x1 dim to be 2 or 3", {"batch": (2, 2)}, {"batch": (2, 2, 2)}),
        (all_reduce, "bias not implemented", {"bias": HALF}, {"bias": FLOAT}),
        (all_reduce, "x3 not implemented", {"x3": HALF}, {"x3": FLOAT}),
        (all_reduce, "commTurn", {}, {"comm_turn": 1}),
        (dispatch, "hiddensize", {"hidden": 32}, {"hidden": 48}),
        (dispatch, "hiddensize", {"hidden": 10240}, {"hidden": 10272}),
        (dispatch, "batchsize", {"tokens": 1}, {"tokens": 0}),
        (dispatch, "batchsize", {"tokens": 256}, {"tokens": 257}),
        (dispatch, "batchsize", FIRST_VERSION | {"tokens": 256}, {"tokens": 257}),
        (dispatch, "batchsize", LAYERED | {"tokens": 512}, {"tokens": 513}),
        (dispatch, "batchsize", LAYERED | {"tokens": 257}, {"ranks": 8}),
        (
            dispatch,
            "batchsize",
            {"ranks": 16, "tokens": 257, "env": LAYERED_BY_VARIABLES},
            {"env": {}},
        ),
        (dispatch, "k is invalid", {"k": 16}, {"k": 17}),
        (dispatch, "epWorldSize", {"ranks": 6}, {"ranks": 12}),
        (dispatch, "moeExpertNum", {"experts": 1024}, {"experts": 1026}),
        (dispatch, "moeExpertNum", LAYERED | {"experts": 512}, {"experts": 528}),
        (dispatch, "commAlg", {"ranks": 16, "comm_alg": "fullmesh"}, {"comm_alg": "fullmesh_v1"}),
        (dispatch, "expertScales is null", LAYERED, {"weights": False}),
        (combine, "hiddensize", {"hidden": 32}, {"hidden": 48}),
        (combine, "batchsize", {"tokens": 1}, {"tokens": 0}),
    ],
    "a3": [
        *PRODUCTS,
        (gather, "should be in [2, 4, 8, 16, 32]", {"ranks": 32}, {"ranks": 64}),
        (dispatch, "epWorldSize", {"ranks": 2}, {"ranks": 1}),
        (dispatch, "dims1(H)", {"hidden": 1024}, {"hidden": 1023}),
        (dispatch, "dims1(H)", {"hidden": 8192}, {"hidden": 8193}),
        (dispatch, "xDim0(BS)", {"tokens": 1}, {"tokens": 0}),
        (dispatch, "xDim0(BS)", {"tokens": 512}, {"tokens": 513}),
        (dispatch, "xDim0(BS)", LAYERED | {"tokens": 256}, {"tokens": 257}),
        (dispatch, "xDim0(BS)", SECOND_MESH | {"tokens": 256}, {"tokens": 257}),
        (dispatch, "dim1(k)", {"k": 16}, {"k": 17}),
        (dispatch, "dim1(k)", SECOND_MESH | {"k": 12}, {"k": 13}),
        (dispatch, "moeExpertNum", {"experts": 1024}, {"experts": 1026}),
        (dispatch, "moeExpertNum", LAYERED | {"experts": 512}, {"experts": 528}),
        (dispatch, "commAlg", {"comm_alg": "fullmesh_v1"}, {"comm_alg": "fullmesh"}),
        (dispatch, "isActiveMask", {"masked": True, "global_bs": 4}, {"global_bs": 6}),
        (dispatch, "scales not implemented", {"scales": FLOAT}, {"scales": HALF}),
        (dispatch, "expertScales is null", LAYERED, {"weights": False}),
        (combine, "dims1(H)", {"hidden": 1024}, {"hidden": 1023}),
        (combine, "shared_expert_x not implemented", {}, {"shared": FLOAT}),
    ],
    "950": [
        (gather, "should be in [2, 4, 8, 16, 32]", {"ranks": 4, "k": 8}, {"ranks": 3}),
        (softmax, "same in dim3 and dim4", {"rows": 5}, {"mask_rows": 1}),
        (softmax, "(0, 8192]", {"keys": 8192}, {"keys": 8193}),
    ],
}


def buffer_row(needed, **sizes):
    enough, short = ({"env": {"HCCL_BUFFSIZE": str(each)}} for each in (needed, needed - 1))
    return dispatch, f"NEEDED_HCCL_BUFFSIZE = {needed}MB", sizes | enough, short


HAZARDS_IN_GROUPS = {
    "a2": [
        (
            product,
            "a bias other than zeros",
            {"op": npu.npu_mm_reduce_scatter_base},
            {"bias": HALF},
        ),
        buffer_row(8, tokens=256),
        buffer_row(9, **LAYERED),
    ],
    "a3": [
        # A card asked for 609 in vllm-project/vllm-ascend#5287. It adds 1 where this rounds up.
        buffer_row(608, tokens=512, hidden=2048, k=8, experts=128),
        buffer_row(405, **LAYERED),
    ],
    "950": [],
}


def check_refusal(call, words, accepted, change):
    with warnings.catch_warnings():
        warnings.simplefilter("error", foothill.LimitWarning)
        call(**accepted)
    with pytest.raises(RuntimeError, match=re.escape(words)):
        call(**accepted | change)
    _C.set_limit_mode("off")
    call(**accepted | change)
    _C.set_limit_mode("error")


def check_hazard(call, words, accepted, change):
    # A hazard warns once for each line, so each row calls from lines of its own.
    code = call.__code__.replace(co_firstlineno=next(UNUSED_LINES))
    call = FunctionType(code, globals(), argdefs=call.__defaults__)
    with warnings.catch_warnings():
        warnings.simplefilter("error", foothill.LimitWarning)
        call(**accepted)
    with pytest.warns(foothill.LimitWarning, match=re.escape(words)):
        call(**accepted | change)


def check_groups(chip):
    dist.init_process_group("hccl")
    for check, rows in (check_refusal, IN_GROUPS), (check_hazard, HAZARDS_IN_GROUPS):
        for row in rows[chip]:
            print(row)
            check(*row)
    if chip == "a3":
        with pytest.warns(foothill.LimitWarning, match="not for the A3"):
            all_reduce()


@pytest.mark.parametrize(("call", "words", "accepted", "change"), ALONE)
def test_a_kernel_refuses_what_is_past_its_bound(call, words, accepted, change):
    check_refusal(call, words, accepted, change)


@pytest.mark.parametrize(("call", "words", "accepted", "change"), HAZARDS_ALONE)
def test_a_bound_of_the_manual_is_a_hazard(call, words, accepted, change):
    check_hazard(call, words, accepted, change)


@pytest.mark.parametrize("chip", IN_GROUPS)
def test_the_bounds_that_depend_on_the_chip_and_the_group(python, chip):
    """In a dry run, one process stands for groups of any size."""
    python(
        f"import {Path(__file__).stem} as bounds; bounds.check_groups({chip!r})",
        options=["--chip", chip, "--dry", "--world-size", "64"],
        cwd=Path(__file__).parent,
    )
