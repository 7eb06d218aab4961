import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _no_process_is_left():
    before = set(multiprocessing.active_children())
    yield
    left = set(multiprocessing.active_children()) - before
    for process in left:
        process.kill()
    assert not left


@pytest.fixture
def scenario():
    """Runs a function of dataloader_scenarios.py in a new process, and waits for all it starts.

    Every descendant inherits the output pipes, so these close only when the last one has ended.
    """

    def run(name, *arguments, returncode=0):
        script = Path(__file__).with_name("dataloader_scenarios.py")
        with subprocess.Popen(
            [sys.executable, script, name, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                output, _ = process.communicate(timeout=120)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                pytest.fail(f"{name} hung or left a process behind:\n{process.communicate()[0]}")
        assert process.returncode == returncode, output
        return output

    return run
