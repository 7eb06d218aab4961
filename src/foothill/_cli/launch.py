"""Runs the command of `foothill run`, so that its signals and its exit code stay its own."""

from __future__ import annotations

import os
import resource
import signal
import sys
from collections.abc import Mapping, Sequence
from typing import NoReturn

from foothill._base import options, processes
from foothill.report.collection import JOURNALS, Collection

_FORWARDED_SIGNALS = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
}


def run(command: Sequence[str], variables: Mapping[str, str]) -> int:
    """Runs the command with these variables. It replaces this process, unless findings are due."""
    os.environ.update(variables)
    resolved = options.resolve()
    if not resolved.gathers_findings or os.environ.get(JOURNALS):
        _exec(command)
    collection = Collection(resolved, command)
    exit_code = _supervise(command)
    succeeded = collection.finish(exit_code)
    if exit_code < 0:
        _die_by_signal(-exit_code)
    return exit_code or int(not succeeded)


def _exec(command: Sequence[str]) -> NoReturn:
    """Replaces this process with the command, or exits as a shell would if that fails."""
    # Python ignores these two, and the command would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.execvp(command[0], list(command))
    except OSError as error:
        hint = f" Try: foothill run -- python {command[0]}" if command[0].endswith(".py") else ""
        print(f"foothill: cannot run {command[0]!r}: {error.strerror}.{hint}", file=sys.stderr)
        sys.stderr.flush()
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def _supervise(command: Sequence[str]) -> int:
    """Runs the command as a child, and returns its exit code or minus its fatal signal.

    Signals are forwarded to it. They stay blocked here afterwards, so that the report gets written.
    """
    watched = _FORWARDED_SIGNALS | {signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    parent = os.getpid()
    if (child := os.fork()) == 0:
        processes.end_with(parent, signal.SIGKILL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        _exec(command)
    while True:
        received = signal.sigwaitinfo(watched)
        if received.si_signo == signal.SIGCHLD:
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
        elif received.si_code <= 0:  # Sent by a process. A terminal signals the command itself.
            os.kill(child, received.si_signo)


def _die_by_signal(number: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Do not overwrite the command's core dump.
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    os.kill(os.getpid(), number)
