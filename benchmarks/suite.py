"""`foothill suite` against a process for each case and pytest-xdist, and its report at scale."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness

FILES, WORKERS, SHARDS = 10, 2, 5
SAMPLED_PROCESSES = 10
SUITE = [sys.executable, "-m", "foothill", "suite"]
PYTEST = [*harness.under_foothill("--limits", "off"), "-m", "pytest", "-q"]
CASE = """
def test_{0}():
    assert (torch.ones(4, device="npu") * {0}).sum().item() == 4 * {0}
"""


def measure(command: list[str], folder: Path, code: int = 0) -> tuple[float, int]:
    """Seconds, and the peak memory of the largest process."""
    variables = os.environ | {"OMP_NUM_THREADS": "1"}
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=variables, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != code:
        raise RuntimeError(f"exit code {process.returncode}: {' '.join(command)}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def running(folder: Path, cases: int, rounds: int) -> bool:
    (folder / "test").mkdir()
    source = "import torch\n" + "".join(map(CASE.format, range(cases // FILES)))
    for number in range(FILES):
        (folder / f"test/test_{number}.py").write_text(source)
    names = ",".join(f"test_{number}" for number in range(FILES))
    commands = {
        "suite": [*SUITE, "run", "--test-dir=test", f"--test-files={names}"],
        "xdist": [*PYTEST, f"-n{WORKERS}", "--junitxml=xdist.xml", "test"],
    }
    commands["suite"] += [f"--max-workers={WORKERS}", "--emulator=always"]
    times: dict[str, list[float]] = {name: [] for name in commands}
    for turn in range(1 + rounds):  # The first round compiles the files.
        for name, command in commands.items():
            own = [f"--report-dir=results-{turn}"] if name == "suite" else []
            times[name].append(measure(command + own, folder)[0])
    ours, xdist = (statistics.median(each[1:]) for each in times.values())

    # All of them would take the best part of an hour, and each takes as long as the next.
    start = time.perf_counter()
    with ThreadPoolExecutor(WORKERS) as pool:
        alone = ([*PYTEST, f"test/test_0.py::test_{n}"] for n in range(SAMPLED_PROCESSES))
        list(pool.map(lambda command: measure(command, folder), alone))
    processes = (time.perf_counter() - start) * cases / SAMPLED_PROCESSES

    harness.header(f"{cases:,} cases, {WORKERS} workers", "Time", "Against the suite", "Goal")
    harness.row("`foothill suite run`", harness.duration(ours), "1", "")
    harness.row("pytest-xdist", harness.duration(xdist), f"{xdist / ours:.2f}", "at least 1")
    harness.row(
        f"A process for each case, scaled up from {SAMPLED_PROCESSES}",
        f"{processes:.0f} s",
        f"{processes / ours:.0f}",
        "at least 20",
    )
    return ours <= xdist and 20 * ours <= processes


def write_results(folder: Path, cases: int) -> None:
    """With ids and commands as long as PyTorch's. One case in 20 fails, and one in 10 skips."""
    for shard in range(1, SHARDS + 1):
        records = []
        for number in range(shard - 1, cases, SHARDS):
            file = f"test/test_area_{number // 1000}.py"
            nodeid = f"{file}::TestCommonNPU::test_variant_consistency_op{number}_npu_float32"
            status = "failed" if number % 20 == 0 else "skipped" if number % 10 == 1 else "passed"
            message = f"AssertionError: op{number % 997} is off by {number}"
            records.append(
                {
                    "nodeid": nodeid,
                    "status": status,
                    "duration": number % 1013 / 1000,
                    "returncode": int(status == "failed"),
                    "message": message if status == "failed" else "",
                    "command": "foothill suite run --test-dir /home/runner/pytorch-src/test "
                    f"--test-files {file} --case {nodeid} --report-dir rerun-reports",
                    "file": file,
                    "case_idx": len(records) + 1,
                    "device_ops": number % 300,
                    "expected_failure": "",
                    "unexpected_pass": False,
                    "rerun": False,
                }
            )
        path = folder / f"shards/{shard}/shard_reg-{shard}_cases.json"
        path.parent.mkdir(parents=True)
        with path.open("w") as stream:
            stream.write(json.dumps({"total_cases": len(records), "cases": records}))


def reporting(folder: Path, cases: int) -> bool:
    write_results(folder, cases)
    command = [*SUITE, "report", "--reports-root=shards", "--output-json=report/summary.json"]
    harness.header(f"{cases:,} cases", "Time", "Peak memory", "Goal")
    met = True
    for title, flags in (("Report", []), ("Report with a baseline", ["--baseline=report"])):
        seconds, memory = measure(command + flags, folder, code=1)
        totals = json.loads((folder / "report/summary.json").read_text())["totals"]
        assert totals["total"] == cases
        harness.row(title, harness.duration(seconds), f"{memory / 2**30:.2f} GiB", "60 s, 2 GiB")
        met = met and seconds < 60 and memory < 2 << 30
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=int, default=2000, help="cases to run, or 0")
    parser.add_argument("--report", type=int, default=500_000, help="cases to report, or 0")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    harness.describe_machine()
    with tempfile.TemporaryDirectory() as name:
        met = [
            not arguments.run or running(Path(name), arguments.run, arguments.rounds),
            not arguments.report or reporting(Path(name), arguments.report),
        ]
    print("\nEvery goal is met." if all(met) else "\nA goal is missed.")


if __name__ == "__main__":
    main()
