"""What the suite's tests share. It reads the suite's files as any other program would."""

import json
import os
import shutil
import time
from pathlib import Path

import psutil
import pytest

SAMPLES = Path(__file__).with_name("samples")
ROOT = Path(__file__).parents[2]
SUMMARY = "npu-full-test-summary"


def copy_samples(name, folder):
    shutil.copytree(SAMPLES / name, folder, ignore=shutil.ignore_patterns("__pycache__"))


def load(path):
    return json.loads(path.read_text())


def load_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


class Run:
    """A folder of results. `run["test_x"]` is the one case whose id ends so."""

    def __init__(self, folder, printed=""):
        self.folder, self.printed = folder, printed
        self.cases = [
            case | {"shard": path.name.split("_")[1]}
            for path in sorted(folder.glob("shard_*_cases.json"))
            for case in load(path)["cases"]
        ]

    def __getitem__(self, ending):
        (case,) = (case for case in self.cases if case["nodeid"].endswith(ending))
        return case

    @property
    def summary(self):
        return load(self.folder / f"{SUMMARY}.json")

    def log(self, ending):
        case = self[ending]
        (path,) = self.folder.glob(f"cases_logs/{case['shard']}_{case['case_idx']}_*.log")
        return path.read_text()

    def statuses(self, part):
        chosen = (case for case in self.cases if part in case["nodeid"])
        return {case["nodeid"].rpartition("::")[2]: case["status"] for case in chosen}


def write_shard(folder, shard, statuses, **listing):
    """A shard as the vendor's runner writes it. A status may be a whole record."""
    cases = [
        {"nodeid": nodeid, "duration": 0.5, "file": nodeid.partition("::")[0], "case_idx": index}
        | (status if isinstance(status, dict) else {"status": status})
        for index, (nodeid, status) in enumerate(statuses.items(), 1)
    ]
    folder.mkdir(parents=True, exist_ok=True)
    content = {"total_cases": len(cases), "duration": 2.0, "cases": cases} | listing
    (folder / f"shard_{shard}_cases.json").write_text(json.dumps(content))


def program(name):
    """A developer may lack it, but CI may not."""
    if (path := shutil.which(name)) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
