"""The emulated device against a plain CPU process. Run it with `make benchmark`."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path

import harness
from harness import duration, interleave, median, ratio, row, under_foothill

HERE = Path(__file__).parent
BUILT = HERE.parent / "build" / "dev" / "benchmarks"
WORKER = str(HERE / "workloads.py")
UNCHECKED = under_foothill("--races", "off", "--limits", "off")

# Title; steps per round, rounds and starts; goal.
WORK = {
    "large": ("Llama step, hidden 256", (1, 40, 1), 0.95),
    "small": ("Llama step, hidden 32", (10, 40, 3), 1.20),
    "add": ("`a + b`, four elements", (10_000, 40, 3), 1.7),
}


def compare(name: str) -> None:
    title, turns, goal = WORK[name]
    on_npu = [*UNCHECKED, WORKER, name, "npu"]
    commands = {
        "cpu": [sys.executable, WORKER, name, "cpu"],
        "npu": on_npu,
        "copying": [*on_npu, "--library", str(BUILT / "libcopying_fallback.so")],
    }
    reports = interleave(commands, *turns)

    def ratios(key: str) -> list[str]:
        return [f"{ratio(reports, other, 'cpu', key):.2f}" for other in ("npu", "copying")]

    row(title, duration(median(reports, "cpu")), *ratios("seconds"), goal)
    if name == "large":
        reports = {worker: each[-1:] for worker, each in reports.items()}
        peak = f"{median(reports, 'cpu', 'peak_memory') / 2**20:.0f} MiB"
        row("its peak resident memory", peak, *ratios("peak_memory"), 1.3)


def compare_import() -> None:
    timer = "import time; t = time.perf_counter(); import torch; print(time.perf_counter() - t)"
    reports: harness.Rounds = {"cpu": [], "npu": []}
    for _ in range(15):
        for name, python in (("cpu", [sys.executable]), ("npu", UNCHECKED)):
            seconds = float(subprocess.check_output([*python, "-c", timer]))
            reports[name].append({"seconds": seconds})
    relative = f"{ratio(reports, 'npu', 'cpu'):.2f}"
    row("`import torch`", duration(median(reports, "cpu")), relative, "", 1.1)


def compare_discovery() -> None:
    worker = [*under_foothill("--driver", "cann"), WORKER, "is_available", "npu"]
    fakes = ["env", f"LD_LIBRARY_PATH={BUILT.parent / 'tests' / 'cpp' / 'cann'}", "FAKE_CARDS=8"]
    commands = {
        "default": [*fakes, *worker],
        "hal": [*fakes, "PYTORCH_HAL_BASED_NPU_CHECK=1", *worker],
    }
    reports = interleave(commands, 2000, 20)
    harness.header("`is_available()`, default", "through the HAL", "times faster", "goal")
    times = [duration(median(reports, name)) for name in commands]
    row(*times, f"{ratio(reports, 'hal', 'default'):.0f}", "10 or more")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", default="1", help="threads per process (default: 1)")
    parser.add_argument("--only", nargs="+", choices=[*WORK, "import", "discovery"])
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = arguments.threads
    chosen = arguments.only or [*WORK, "import", "discovery"]

    harness.describe_machine()
    harness.header("Work", "CPU", "npu", "copying fallback", "goal, at most")
    for name in WORK:
        if name in chosen:
            compare(name)
    if "import" in chosen:
        compare_import()
    if "discovery" in chosen:
        compare_discovery()


if __name__ == "__main__":
    main()
