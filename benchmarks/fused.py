"""Fused attention against PyTorch's attention on the CPU. Run it with `make benchmark`."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import partial

import harness
from harness import duration, interleave, median, ratio, row, under_foothill

HEADS, TOKENS, WIDTH = 4, 8192, 64
SCORE_BYTES = HEADS * TOKENS * TOKENS * 4
REQUESTS, CONTEXT = 8, 1024
# A dtype, whether there is a backward pass, and the goal.
WORK = [("float32", False, 1.5), ("bfloat16", False, 1.5), ("float32", True, "")]


def causal_attention(device: str, dtype: str, backward: bool) -> Callable[[], None]:
    import torch

    torch.manual_seed(0)
    *operands, incoming = torch.randn(4, 1, HEADS, TOKENS, WIDTH).to(device, getattr(torch, dtype))
    operands = [operand.detach().requires_grad_(backward) for operand in operands]
    mask = torch.ones(2048, 2048, dtype=torch.bool, device=device).triu_(1)

    def step() -> None:
        if device == "npu":
            result = torch.ops.npu.npu_fusion_attention(
                *operands, HEADS, "BNSD", atten_mask=mask, scale=WIDTH**-0.5, sparse_mode=2
            )[0]
        else:
            result = torch.nn.functional.scaled_dot_product_attention(*operands, is_causal=True)
        if backward:
            torch.autograd.grad(result, operands, incoming)

    return step


def decoding(device: str) -> Callable[[], None]:
    """One query a request, with SmolLM2's heads. The CPU has its keys in one piece."""
    import torch

    torch.manual_seed(0)
    query = torch.randn(REQUESTS, 9, 1, 64).to(device, torch.bfloat16)
    if device == "cpu":
        key, value = torch.randn(2, REQUESTS, 3, CONTEXT, 64).bfloat16()
        attend = partial(
            torch.nn.functional.scaled_dot_product_attention, query, key, value, enable_gqa=True
        )
    else:
        key, value = torch.randn(2, 256, 128, 3 * 64).to(device, torch.bfloat16)
        table = torch.randperm(256)[: REQUESTS * CONTEXT // 128].view(REQUESTS, -1)
        attend = partial(
            torch.ops.npu.npu_fused_infer_attention_score, query, key, value, num_heads=9,
            num_key_value_heads=3, scale=0.125, input_layout="BNSD", block_size=128,
            block_table=table.to(device, torch.int32), actual_seq_lengths_kv=[CONTEXT] * REQUESTS,
        )  # fmt: skip

    def step() -> None:
        attend()

    return step


def compare_decoding() -> None:
    print(f"Decoding over a paged cache: {REQUESTS} requests of {CONTEXT} tokens, in bfloat16.")
    commands = {
        "cpu": [sys.executable, __file__, "cpu"],
        "npu": [*under_foothill(), __file__, "npu"],
    }
    reports = interleave(commands, 20, 5)
    harness.header("Work", "CPU", "npu / CPU")
    row("one layer", duration(median(reports, "cpu")), f"{ratio(reports, 'npu', 'cpu'):.2f}")


def main() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    harness.describe_machine()
    print(f"Causal attention: {HEADS} heads of width {WIDTH} over {TOKENS} tokens, whose scores")
    print(f"would take {SCORE_BYTES / 2**20:.0f} MiB in float32.")
    harness.header("Work", "CPU", "npu / CPU", "goal, at most", "more peak memory")
    for dtype, backward, goal in WORK:
        work = [dtype, "backward" * backward]
        commands = {
            "cpu": [sys.executable, __file__, "cpu", *work],
            "npu": [*under_foothill(), __file__, "npu", *work],
        }
        reports = interleave(commands, 1, 5)
        extra = median(reports, "npu", "peak_memory") - median(reports, "cpu", "peak_memory")
        row(
            f"{dtype}, forward{' and backward' * backward}",
            duration(median(reports, "cpu")),
            f"{ratio(reports, 'npu', 'cpu'):.2f}",
            goal,
            f"{extra / 2**20:.0f} MiB",
        )
    compare_decoding()


if __name__ == "__main__":
    if len(sys.argv) == 2:
        harness.serve(decoding(sys.argv[1]))
    elif len(sys.argv) > 1:
        harness.serve(causal_attention(sys.argv[1], sys.argv[2], bool(sys.argv[3])))
    else:
        main()
