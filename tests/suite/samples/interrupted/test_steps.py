"""Each case notes that it ran. The fourth waits, with a child, until `go` exists."""

import subprocess
import time
from pathlib import Path

import pytest


@pytest.mark.parametrize("step", range(6))
def test_step(step):
    with Path("ran").open("a") as ran:
        print(step, file=ran)
    if step == 3 and not Path("go").exists():
        subprocess.Popen(["sleep", "600"], start_new_session=True)
        Path("waiting").touch()
        time.sleep(600)
    assert step != 1
