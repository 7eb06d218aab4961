"""float16 and bfloat16 on the device, against a plain CPU process. Run by `make benchmark`."""

from __future__ import annotations

import argparse
import os
import sys

import harness
import torch
from device import WORKER
from harness import duration, interleave, median, ratio, row, under_foothill

# By workload and dtype: the title, and the steps per round and rounds. The CPU's side is slow.
WORK = {
    ("large", "bfloat16"): ("Larger Llama step", (1, 3)),
    ("large", "float16"): ("Larger Llama step", (1, 3)),
    ("resnet", "bfloat16"): ("ResNet-18 step", (1, 3)),
    ("prompt", "bfloat16"): ("SmolLM2-135M, a prompt of 512 tokens", (1, 3)),
    ("token", "bfloat16"): ("SmolLM2-135M, each further token", (2, 30)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=sorted({name for name, _ in WORK}))
    chosen = parser.parse_args().only
    os.environ["OMP_NUM_THREADS"] = "1"
    harness.describe_machine()
    print(f"Instruction set: {torch.backends.cpu.get_cpu_capability()}")
    harness.header("Work", "dtype", "CPU", "npu", "its peak resident memory")
    for (name, dtype), (title, turns) in WORK.items():
        if chosen is None or name in chosen:
            commands = {
                device: [*python, WORKER, name, device, "--dtype", dtype]
                for device, python in (("cpu", [sys.executable]), ("npu", under_foothill()))
            }
            reports = interleave(commands, *turns)
            last = {worker: each[-1:] for worker, each in reports.items()}
            speed, memory = ratio(reports, "npu", "cpu"), ratio(last, "npu", "cpu", "peak_memory")
            row(title, dtype, duration(median(reports, "cpu")), f"{speed:.3f}", f"{memory:.2f}")


if __name__ == "__main__":
    main()
