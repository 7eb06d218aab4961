"""What the race checker and the limits cost. Run it with `make benchmark`."""

from __future__ import annotations

import os

import harness
from device import UNCHECKED, WORK, WORKER
from harness import duration, interleave, median, ratio, row, under_foothill

CHECKED = under_foothill("--races", "error", "--limits", "off")
LIMITED = under_foothill("--races", "off", "--limits", "error")
GOALS = {"large": 1.03, "small": 1.10, "add": ""}


def main() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    harness.describe_machine()
    harness.header("Work", "checks off", "checker", "CUDA's sanitizer", "goal, at most")
    for name, goal in GOALS.items():
        title, turns, _ = WORK[name]
        work = [WORKER, name, "npu"]
        # The sanitizer takes its turns apart: they are long enough to cool the others' caches.
        reports = interleave({"off": [*UNCHECKED, *work], "on": [*CHECKED, *work]}, *turns)
        peer = {"off": [*UNCHECKED, *work], "on": [*UNCHECKED, *work, "--sanitizer"]}
        ratios = [
            ratio(each, "on", "off") for each in (reports, interleave(peer, turns[0] // 10 or 1, 7))
        ]
        row(title, duration(median(reports, "off")), *(f"{value:.2f}" for value in ratios), goal)

    harness.header("Work", "checks off", "limits", "goal, at most")
    for name, goal in (("large", 1.02), ("small", "")):
        title, turns, _ = WORK[name]
        work = [WORKER, name, "npu"]
        reports = interleave({"off": [*UNCHECKED, *work], "on": [*LIMITED, *work]}, *turns)
        row(title, duration(median(reports, "off")), f"{ratio(reports, 'on', 'off'):.2f}", goal)

    harness.header("Two streams write", "100 slices, per op", "10,000 slices", "ratio")
    for layout in ("rows", "columns"):
        commands = {n: [*CHECKED, WORKER, f"{layout}-{n}", "npu"] for n in ("100", "10000")}
        reports = interleave(commands, 1, 30)
        times = [duration(median(reports, count) / 10_000) for count in commands]
        row(layout, *times, f"{ratio(reports, '10000', '100'):.2f}")


if __name__ == "__main__":
    main()
