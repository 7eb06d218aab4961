"""Dry runs of full-size jobs: the time of a step, and the host's memory.

Name jobs, such as `llama_8b`, to run only those.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path

from harness import describe_machine, duration, header, row, under_foothill

GIB = 1 << 30
JOBS = Path(__file__).with_name("dry_run_jobs.py")


def cluster(cards: int) -> list[str]:
    return under_foothill("--dry", "--world-size", str(cards), "--devices", "8")


ROWS = (
    ("Llama-3-8B, one card", "llama_8b", under_foothill("--dry", "--memory", "80GiB")),
    ("The same under MemTracker, on fake tensors", "llama_8b_on_fake_tensors", [sys.executable]),
    ("Llama-3-70B, FSDP2 on 64 cards", "llama_70b", cluster(64)),
    ("Llama-3-70B, FSDP2 on 1,024 cards", "llama_70b", cluster(1024)),
    ("Qwen3-235B-A22B, experts on 64 cards", "qwen3_235b", cluster(64)),
)


def measure(python: list[str], job: str) -> dict[str, float]:
    environment = os.environ | {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    result = subprocess.run([*python, JOBS, job], env=environment, capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(f"{job} failed:\n{result.stderr}")
    return dict(json.loads(result.stdout.splitlines()[-1]))


def main() -> None:
    describe_machine()
    header("Job", "A step", "Resident", "Peak on the card")
    seconds = {}
    for title, job, python in ROWS:
        if job in sys.argv[1:] or not sys.argv[1:]:
            figures = measure(python, job)
            seconds[job] = figures["seconds"]
            peak = f"{figures['reserved'] / GIB:.1f} GiB" if figures["reserved"] else ""
            row(title, duration(seconds[job]), f"{figures['resident'] / GIB:.2f} GiB", peak)
    if {"llama_8b", "llama_8b_on_fake_tensors"} <= seconds.keys():
        ratio = seconds["llama_8b_on_fake_tensors"] / seconds["llama_8b"]
        print(f"\nThe dry run is {ratio:.0f} times as fast as MemTracker.")


if __name__ == "__main__":
    main()
