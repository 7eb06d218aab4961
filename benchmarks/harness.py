"""Times the same work in several processes, taking turns, so that noise hits them all alike."""

from __future__ import annotations

import contextlib
import json
import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path


def under_foothill(*options: str) -> list[str]:
    """The start of a command line that runs Python with the device."""
    return [sys.executable, "-m", "foothill", "run", *options, "--", sys.executable]


def serve(step: Callable[[], object]) -> None:
    """The worker's side: for each count on standard input, runs that many steps and reports."""
    for line in sys.stdin:
        count = int(line)
        start = time.perf_counter()
        for _ in range(count):
            step()
        seconds = (time.perf_counter() - start) / count
        print(json.dumps({"seconds": seconds, "peak_memory": peak_memory()}), flush=True)


def peak_memory() -> int:
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


@contextlib.contextmanager
def _worker(command: Sequence[str]) -> Iterator[Callable[[int], dict[str, float]]]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:

        def ask(count: int) -> dict[str, float]:
            assert process.stdin is not None and process.stdout is not None
            print(count, file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise RuntimeError(f"this worker ended early: {' '.join(command)}")
            return dict(json.loads(answer))

        yield ask


Rounds = dict[str, list[dict[str, float]]]


def interleave(
    commands: Mapping[str, Sequence[str]], steps: int, rounds: int, starts: int = 1
) -> Rounds:
    """Each worker's report for each round, after one round of warming up.

    The layout of a process's memory moves small ops by a few percent. `starts` evens that out, by
    doing it all again with new processes.
    """
    reports: Rounds = {name: [] for name in commands}
    for _ in range(starts):
        with contextlib.ExitStack() as stack:
            workers = {name: stack.enter_context(_worker(line)) for name, line in commands.items()}
            for ask in workers.values():
                ask(max(steps, 2))
            for _ in range(rounds):
                for name, ask in workers.items():
                    reports[name].append(ask(steps))
    return reports


def median(reports: Rounds, name: str, key: str = "seconds") -> float:
    return statistics.median(report[key] for report in reports[name])


def ratio(reports: Rounds, name: str, baseline: str, key: str = "seconds") -> float:
    """The median, over the rounds, of one worker's figure divided by another's."""
    pairs = zip(reports[name], reports[baseline], strict=True)
    return statistics.median(ours[key] / theirs[key] for ours, theirs in pairs)


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def row(*cells: object) -> None:
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def describe_machine() -> None:
    cpu = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0]
    name = cpu.partition(":")[2].strip() or platform.machine()
    print(f"{name}, {os.cpu_count()} cores, Python {platform.python_version()}")
