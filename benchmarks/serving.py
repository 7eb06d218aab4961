"""How long `vllm serve` takes to start with SmolLM2, and what a token costs beside transformers.

Run it with `make benchmark-vllm`. Both sides compute in bfloat16, the model's own dtype.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable

import harness
import psutil
import torch
import transformers
from vllm_server import SMOLLM2, serving

TOKENS, ROUNDS = 32, 3
# The first start fills vLLM's cache: it also inspects the model's class, in a process of its own.
MODES = {"`--enforce-eager`, first start": ["--enforce-eager"], "Graphs": []}


def cpu_seconds(process: psutil.Process) -> float:
    """Of the process and all that it has started."""
    return sum(sum(each.cpu_times()[:4]) for each in [process, *process.children(recursive=True)])


def per_token(generate: Callable[[], object], cpu: Callable[[], float]) -> tuple[float, float]:
    """Elapsed and CPU seconds."""
    start, cpu_start = time.perf_counter(), cpu()
    generate()
    return (time.perf_counter() - start) / TOKENS, (cpu() - cpu_start) / TOKENS


def measure(name: str, flags: list[str], cache: str) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.bfloat16)
    prompt = transformers.AutoTokenizer.from_pretrained(SMOLLM2).encode("Once upon a time")
    environment = os.environ | {"VLLM_CACHE_ROOT": cache}
    start = time.perf_counter()
    with serving(environment, *flags, output=subprocess.DEVNULL) as (client, server):
        started, process = time.perf_counter() - start, psutil.Process(server.pid)
        start_cpu = cpu_seconds(process)

        def served() -> None:
            options = {"max_tokens": TOKENS, "temperature": 0, "extra_body": {"ignore_eos": True}}
            client.completions.create(model=SMOLLM2, prompt=prompt, **options)

        def plain() -> None:
            model.generate(torch.tensor([prompt]), min_new_tokens=TOKENS, max_new_tokens=TOKENS)

        rounds = [
            (*per_token(served, lambda: cpu_seconds(process)), *per_token(plain, time.process_time))
            for _ in range(1 + ROUNDS)
        ][1:]
    ours, _, theirs, _ = map(statistics.median, zip(*rounds, strict=True))
    harness.row(
        name,
        f"{started:.0f} s",
        f"{start_cpu:.0f} s",
        harness.duration(ours),
        harness.duration(theirs),
        f"{statistics.median(each[0] / each[2] for each in rounds):.2f}",
        f"{statistics.median(each[1] / each[3] for each in rounds):.2f}",
    )


def main() -> None:
    harness.describe_machine()
    harness.header(
        "Mode", "Start", "Its CPU time", "A token", "In transformers", "Ratio", "Ratio of CPU time"
    )
    with tempfile.TemporaryDirectory() as cache:
        for name, flags in MODES.items():
            measure(name, flags, cache)


if __name__ == "__main__":
    main()
