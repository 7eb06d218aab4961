"""Forks children for the runner, and sees that nothing they start outlives them."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable
from os import _exit
from pathlib import Path
from typing import NoReturn

import psutil

from foothill._base import processes
from foothill.suite.channel import Channel, Message
from foothill.suite.settings import STACK_SIGNAL


def has_children() -> bool:
    """Whether this process has a child, running or not yet reaped."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def relatives() -> set[int]:
    """This process's children, and those that left it and were adopted by its parent."""
    pids = {child.pid for child in psutil.Process().children()} if has_children() else set()
    parent = os.getppid()
    with contextlib.suppress(OSError):  # A kernel can be built without this file.
        pids.update(map(int, Path(f"/proc/{parent}/task/{parent}/children").read_bytes().split()))
    return pids - {os.getpid()}


def kill_descendants() -> int:
    """Kills and reaps every process below this one, and returns how many there were."""
    killed = set()
    while has_children():
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.kill()
                killed.add(process.pid)
        os.wait()
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    return len(killed)


def serve(
    channel: Channel,
    child_main: Callable[[Channel, Message], None],
    before_fork: Callable[[Message], None] = lambda request: None,
) -> None:
    """For each request, forks a child with the channel and the output pipe that came with it."""
    processes.adopt_orphans()
    parent = os.getpid()
    while (request := channel.receive()) is not None:
        child_channel, output = channel.take_descriptors()
        before_fork(request)
        gc.freeze()  # Or the child's collector would copy every page that holds an object.
        if (child := os.fork()) == 0:
            channel.close()
            _become_child(parent, output, child_main, Channel(child_channel), request)
        os.close(child_channel)
        os.close(output)
        channel.send({"pid": child})
        while (ended := os.wait())[0] != child:
            pass
        returncode = os.waitstatus_to_exitcode(ended[1])
        channel.send({"returncode": returncode, "killed": kill_descendants()})


def _become_child(
    parent: int,
    output: int,
    main: Callable[[Channel, Message], None],
    channel: Channel,
    request: Message,
) -> NoReturn:
    try:
        processes.end_with(parent, signal.SIGKILL)
        os.set_inheritable(output, False)
        os.dup2(output, 1)
        os.dup2(output, 2)
        explain_deaths(output)
        main(channel, request)
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
        _exit(1)
    finally:
        _exit(0)


def explain_deaths(output: int) -> None:
    """Has a fatal signal, the runner's timeout and `os._exit` write the stack to `output`."""
    faulthandler.enable(output)
    faulthandler.register(STACK_SIGNAL, output, chain=True)
    pid = os.getpid()

    def exit_with_stack(status: int) -> NoReturn:
        if os.getpid() == pid:
            with contextlib.suppress(OSError):
                os.write(output, f"os._exit({status}) was called.\n".encode())
                faulthandler.dump_traceback(output, all_threads=False)
        _exit(status)

    os._exit = exit_with_stack
