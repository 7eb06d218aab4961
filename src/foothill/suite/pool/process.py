"""The runner's handle on a worker, or on a process forked from one."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping

from foothill.suite.channel import Channel, Message
from foothill.suite.pool.output import Output
from foothill.suite.settings import STACK_SIGNAL

GRACE_SECONDS = 10
_STACK_SECONDS = 2
_LONGEST_POLL = 3600
_PIPE_SIZE = 1 << 16


class ProcessLost(Exception):
    """The process died, or was killed for taking too long. It has been reaped."""

    def __init__(self, returncode: int, timed_out: bool) -> None:
        self.returncode, self.timed_out = returncode, timed_out

    def __str__(self) -> str:
        if self.returncode >= 0:
            return f"The process exited with code {self.returncode}"
        number = -self.returncode
        name = next((each.name for each in signal.Signals if each == number), f"signal {number}")
        return f"The process was killed by {name} ({signal.strsignal(number)})"


class Process:
    """A process, with its channel and the pipe that carries its output."""

    def __init__(self, pid: int, channel: Channel, pipe: int, parent: Process | None) -> None:
        self.pid, self.ended = pid, False
        self._channel, self._pipe, self._parent = channel, pipe, parent
        self._pipe_is_open = True
        os.set_blocking(pipe, False)

    def ask(self, request: Mapping[str, object], seconds: float, output: Output) -> Message:
        """Sends a request and returns the reply. Raises ProcessLost."""
        with contextlib.suppress(ConnectionError):
            self._channel.send(request)
        return self.receive(seconds, output)

    def receive(self, seconds: float, output: Output) -> Message:
        """The next message, with what was printed before it. Raises ProcessLost."""
        # Its own children may hold its channel open, so only its parent can tell that it has died.
        channels = [self._channel, *([self._parent._channel] if self._parent else [])]
        in_time = self._wait(channels, seconds, output)
        if self._channel.has_message():
            self._drain(output)
            return self._channel.pop()
        if in_time:
            raise ProcessLost(self.end(output), timed_out=False)
        self.signal(STACK_SIGNAL)
        raise ProcessLost(self.end(output, _STACK_SECONDS), timed_out=True)

    def fork(self, request: Mapping[str, object], seconds: float, output: Output) -> Process:
        """Has the process fork a child, and returns the child."""
        channel, far_end = Channel.pair()
        pipe, write_end = os.pipe()
        try:
            with contextlib.suppress(ConnectionError):
                self._channel.send(request, [far_end, write_end])
            return Process(self.receive(seconds, output)["pid"], channel, pipe, self)
        except ProcessLost:
            channel.close()
            os.close(pipe)
            raise
        finally:
            os.close(far_end)
            os.close(write_end)

    def signal(self, number: int) -> None:
        """Sends a signal, unless the process is gone."""
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, number)

    def end(self, output: Output, grace: float = GRACE_SECONDS) -> int:
        """Lets it finish, kills it if it does not, and returns its exit code."""
        with contextlib.suppress(OSError):
            self._channel.finish()
        returncode = self._reap(output, grace)
        self._drain(output)
        self._channel.close()
        os.close(self._pipe)
        self.ended = True
        return returncode

    def _reap(self, output: Output, grace: float) -> int:
        assert self._parent is not None
        news = self._parent._channel
        if not self._wait([news], grace, output):
            self.signal(signal.SIGKILL)
            self._wait([news], GRACE_SECONDS, output)
        if not news.has_message():  # The parent is gone, or stuck.
            self._parent.end(output, 0)
            return -signal.SIGKILL
        ending = news.pop()
        if ending["killed"]:
            self._drain(output)
            output.add(f"\n[Processes left running, and killed: {ending['killed']}]\n".encode())
        return int(ending["returncode"])

    def _wait(self, channels: list[Channel], seconds: float, output: Output) -> bool:
        """Reads output until a channel has a message or has closed. False if time runs out."""
        deadline = time.monotonic() + seconds
        poll = select.poll()
        for channel in channels:
            poll.register(channel, select.POLLIN)
        if self._pipe_is_open:
            poll.register(self._pipe, select.POLLIN)
        while not any(channel.has_message() for channel in channels):
            left = deadline - time.monotonic()
            ready = dict(poll.poll(1000 * min(max(left, 0), _LONGEST_POLL)))
            if self._pipe in ready:
                self._read(output)
                if not self._pipe_is_open:
                    poll.unregister(self._pipe)
            speaking = next((each for each in channels if each.fileno() in ready), None)
            if speaking is not None and not speaking.fill():
                return True
            if speaking is None and left <= 0:
                return False
        return True

    def _read(self, output: Output, size: int = _PIPE_SIZE) -> None:
        with contextlib.suppress(BlockingIOError):
            data = os.read(self._pipe, size)
            self._pipe_is_open = bool(data)
            output.add(data)

    def _drain(self, output: Output) -> None:
        """Takes what the pipe holds now. A child that was left running may never stop writing."""
        self._read(output, fcntl.fcntl(self._pipe, fcntl.F_GETPIPE_SZ))


class Worker(Process):
    """The process that imports torch. It dies with the thread that starts it, so that must stay."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        channel, far_end = Channel.pair()
        pipe, write_end = os.pipe()
        self._scratch = tempfile.mkdtemp(prefix="suite-")
        arguments = [str(far_end), str(os.getpid()), self._scratch]
        self._process = subprocess.Popen(
            [sys.executable, "-m", "foothill.suite.worker.main", *arguments],
            env={**environment, "TMPDIR": self._scratch},
            cwd=self._scratch,
            stdin=subprocess.DEVNULL,
            stdout=write_end,
            stderr=write_end,
            pass_fds=[far_end],
            start_new_session=True,  # Ctrl-C is for the runner alone.
        )
        os.close(far_end)
        os.close(write_end)
        super().__init__(self._process.pid, channel, pipe, None)

    def signal(self, number: int) -> None:
        """Sends a signal, unless the process is gone."""
        self._process.send_signal(number)

    def _reap(self, output: Output, grace: float) -> int:
        if not self._wait([self._channel], grace, output):
            self.signal(signal.SIGTERM)
            self._wait([self._channel], GRACE_SECONDS, output)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        returncode = self._process.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)
        return returncode
