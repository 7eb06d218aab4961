"""A process has one driver, so a test marked `on_the_double` runs in a process of its own."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from cann_support import DOUBLE


def pytest_configure(config):
    config.addinivalue_line("markers", "on_the_double: runs under --driver cann, on two cards")


@pytest.fixture(scope="session")
def double_server(plain_environment):
    run = [sys.executable, "-m", "foothill", "run", "--driver", "cann", "--"]
    with subprocess.Popen(
        [*run, sys.executable, Path(__file__).with_name("cann_support.py")],
        env=plain_environment | DOUBLE,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        yield server


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not pyfuncitem.get_closest_marker("on_the_double"):
        return None
    server = pyfuncitem._request.getfixturevalue("double_server")
    arguments = pyfuncitem.callspec.params if hasattr(pyfuncitem, "callspec") else {}
    call = [pyfuncitem.path.stem, pyfuncitem.originalname, arguments]
    print(json.dumps(call), file=server.stdin, flush=True)
    if failure := json.loads(server.stdout.readline()):
        pytest.fail(failure, pytrace=False)
    return True
