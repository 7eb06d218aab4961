"""Cases run in the order of their names, and each hazard is followed by a witness."""

import ctypes
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch


def crash_here():
    ctypes.string_at(0)


def leave_a_child(name, **keywords):
    child = subprocess.Popen(["sleep", "600"], **keywords)
    Path(f"{name}.pid").write_text(str(child.pid))


def flood():
    for _ in range(2048):
        os.write(1, b"x" * (1 << 20))
    print("the last words")


def orphan():
    if (child := os.fork()) == 0:
        leave_a_child("orphan", start_new_session=True)
        os._exit(0)
    os.waitpid(child, 0)


HAZARDS = {
    "abort": os.abort,
    "child": lambda: leave_a_child("child"),
    "closed_descriptors": lambda: os.closerange(0, 1024),
    "exit_0": lambda: os._exit(0),
    "flood": flood,
    "interrupt": lambda: signal.raise_signal(signal.SIGINT),
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "kill_the_group": lambda: os.killpg(0, signal.SIGKILL),
    "orphan": orphan,
    "pytest_exit": lambda: pytest.exit("enough"),
    "segfault": crash_here,
    "sys_exit": lambda: sys.exit(0),
}


@pytest.mark.parametrize("role", ["hazard", "witness"])
@pytest.mark.parametrize("name", HAZARDS)
def test_it(name, role):
    assert torch.ones(4, device="npu").sum().item() == 4
    if role == "hazard":
        HAZARDS[name]()
