"""A worker: imports torch once, never uses the device, and forks a process for each test file."""

from __future__ import annotations

import gc
import importlib
import os
import shutil
import signal
import sys
import traceback
from os import _exit
from pathlib import Path
from typing import NoReturn

from foothill._base import processes
from foothill.suite.channel import Channel, Message
from foothill.suite.settings import Settings
from foothill.suite.worker import forks


def main(descriptor: int, runner: int, scratch: str) -> None:
    """Serves the runner, whose pid is `runner`, on the channel at `descriptor`."""
    signal.signal(signal.SIGTERM, lambda *_: _leave(scratch))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    processes.end_with(runner, signal.SIGTERM)
    forks.explain_deaths(2)
    channel = Channel(descriptor)
    gc.disable()  # Until a file is open: imports make little garbage, and much to search through.
    from foothill.suite.worker import session

    settings = Settings.current()
    if settings.device == "npu":
        importlib.import_module("torch_npu")

    def open_file(child_channel: Channel, request: Message) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        session.open_file(child_channel, Path(request["path"]), settings)

    channel.send({"ready": True})
    forks.serve(channel, open_file, _preload)


def _leave(scratch: str) -> NoReturn:
    """Clears up and exits. It also handles SIGTERM, which the worker gets if the runner dies."""
    forks.kill_descendants()
    shutil.rmtree(scratch, ignore_errors=True)
    _exit(1)


def _preload(request: Message) -> None:
    """Imports Dynamo before the fork if the file will need it, as that takes a second or two."""
    path = Path(request["path"])
    if os.access(path, os.R_OK) and b"torch.testing._internal" in path.read_bytes():
        importlib.import_module("torch._dynamo")


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
    except Exception:
        traceback.print_exc()
    _leave(sys.argv[3])
elif __name__ == "__mp_main__":
    # multiprocessing has spawned a child for a test, such as a rank, which imports the test anew.
    from foothill.suite import retarget

    retarget.apply(Settings.current())
