import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def script(command):
    """Runs Python with these arguments, in this folder, under `foothill run OPTIONS`."""

    def run(options, *arguments, env=None, **keywords):
        prefix = [sys.executable, "-m", "foothill", "run", *options, "--", sys.executable]
        env = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": ""} | (env or {})
        return command(*prefix, *arguments, cwd=Path(__file__).parent, env=env, **keywords)

    return run
