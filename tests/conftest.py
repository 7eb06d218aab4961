"""The tests run on two emulated cards, with the CPU's behaviour as their oracle."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest
import torch

import foothill
from foothill._compat import versions
from foothill._startup.activation import site_folders
from foothill.npu import _auto_dispatch, graphs

# Otherwise each process that compiles first tries every instruction set, which takes many seconds.
os.environ.setdefault("TORCHINDUCTOR_VEC_ISA_OK", "1")

# Before `enable` adds to it: the environment of a user who has not activated anything.
PLAIN_ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("FOOTHILL_", "ASCEND_", "PYTEST_"))
}
for search_path in ("PYTHONPATH", "PATH"):
    entries = PLAIN_ENVIRONMENT.get(search_path, "").split(os.pathsep)
    kept = [entry for entry in entries if not entry.startswith(tuple(site_folders()))]
    PLAIN_ENVIRONMENT[search_path] = os.pathsep.join(kept)

foothill.enable(devices=2, limits="off")

# A shell's background job ignores Ctrl-C, and so would the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

collect_ignore = ["serving", "stacks"]  # These need environments of their own.


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs_torch"):
        (capability,) = marker.args
        if not versions.has(capability):
            pytest.skip(f"this PyTorch lacks {versions.CAPABILITIES[capability].what}")


@pytest.fixture(autouse=True)
def _default_streams_stay_current():
    """A test that leaves another stream current fails itself, and not the ones after it."""
    yield
    if torch.npu.is_initialized() and torch.npu.current_stream() != torch.npu.default_stream():
        torch.npu.set_stream(torch.npu.default_stream())
        pytest.fail("The test left a side stream current.")


@pytest.fixture(autouse=True)
def _graphs_take_new_streams():
    """Graphs keep two of the pool's 32 streams, as on a card. If they kept them across tests, a
    test's own side stream would now and then be one of those, and race with nothing there."""
    graphs._capture_stream.cache_clear()
    _auto_dispatch._update_stream.cache_clear()


@pytest.fixture(scope="session")
def plain_environment():
    return dict(PLAIN_ENVIRONMENT)


@pytest.fixture(scope="session")
def command(plain_environment):
    """Runs a command without the device. With `check`, any exit code but 0 fails the test."""

    def run(*arguments, env=None, check=True, timeout=300, **keywords):
        result = subprocess.run(
            [str(argument) for argument in arguments],
            env=plain_environment | (env or {}),
            capture_output=True,
            text=True,
            timeout=timeout,
            **keywords,
        )
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def python(command):
    """Runs Python source in a new process: under `foothill run OPTIONS`, or plainly for None."""

    def run(source, options=(), **keywords):
        prefix = (
            [] if options is None else [sys.executable, "-m", "foothill", "run", *options, "--"]
        )
        return command(*prefix, sys.executable, "-c", textwrap.dedent(source), **keywords)

    return run
