"""torch.compile against the CPU's, and a graph's replay against eager. Run by `make benchmark`."""

from __future__ import annotations

import os
import sys

import harness
from device import UNCHECKED, WORK, WORKER
from harness import duration, interleave, median, ratio, row, under_foothill

MODES = {"checks off": UNCHECKED, "default checks": under_foothill()}


def main() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    harness.describe_machine()
    harness.header("Compiled", "CPU", *MODES, "goal, at most")
    for name in ("large", "small"):
        title, turns, _ = WORK[name]
        commands = {"cpu": [sys.executable, WORKER, f"compiled-{name}", "cpu"]} | {
            mode: [*python, WORKER, f"compiled-{name}", "npu"] for mode, python in MODES.items()
        }
        reports = interleave(commands, *turns[:2])  # One start: compiling is slow.
        ratios = [f"{ratio(reports, mode, 'cpu'):.2f}" for mode in MODES]
        row(title, duration(median(reports, "cpu")), *ratios, 1.10)

    harness.header("200 small ops", "eager", "replayed", "times faster", "goal")
    for mode, python in MODES.items():
        commands = {name: [*python, WORKER, name, "npu"] for name in ("chain", "replayed-chain")}
        reports = interleave(commands, 100, 40)
        times = [duration(median(reports, name)) for name in commands]
        row(mode, *times, f"{ratio(reports, 'chain', 'replayed-chain'):.1f}", "3 or more")


if __name__ == "__main__":
    main()
