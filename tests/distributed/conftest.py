import pickle
import subprocess
import sys

import hccl_ranks
import pytest


@pytest.fixture(scope="session")
def ranks(plain_environment, tmp_path_factory):
    """Runs a module-level function on `size` ranks, and returns each one's outcome."""
    with subprocess.Popen(
        [sys.executable, "-m", "foothill", "run", "--", sys.executable, "-u", hccl_ranks.__file__],
        env=plain_environment | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": ""},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as parent:

        def run(function, size, arguments=None, **settings):
            folder = tmp_path_factory.mktemp("ranks")
            job = hccl_ranks.Job(
                function.__module__, function.__name__, size, folder, arguments or {}, **settings
            )
            pickle.dump(job, parent.stdin)
            parent.stdin.flush()
            return [
                hccl_ranks.Outcome(code, (folder / f"{rank}.log").read_text())
                for rank, code in enumerate(pickle.load(parent.stdout))
            ]

        yield run
