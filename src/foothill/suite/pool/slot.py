"""One place in the pool: a worker, the file that it has open, and the process that runs cases."""

from __future__ import annotations

import dataclasses
import signal
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from foothill.suite import discovery, text
from foothill.suite.cases import Case, Result
from foothill.suite.errors import SuiteError
from foothill.suite.pool.output import Output
from foothill.suite.pool.process import Process, ProcessLost, Worker

_START_SECONDS = 600


class Stopped(Exception):
    """The run was interrupted, so the case that was running gets no result."""


@dataclasses.dataclass(frozen=True)
class RunOptions:
    """How a slot imports files and runs cases. Times are in seconds."""

    timeout: float = 1200
    import_timeout: float = 300
    isolate: bool = False
    count_ops: bool = True


@dataclasses.dataclass(frozen=True)
class FileListing:
    """What the import of a test file gave: its cases' names, or an error or a reason to skip."""

    file: str
    names: frozenset[str] = frozenset()
    error: str = ""
    skipped: str = ""
    log: str = ""
    can_fork: bool = False


@dataclasses.dataclass(frozen=True)
class _Attempt:
    result: Result
    log: str
    conclusive: bool = True


class Slot:
    """One worker and its children. One thread uses it at a time, except for `interrupt`."""

    def __init__(
        self, test_dir: Path, environment: Mapping[str, str], run_options: RunOptions
    ) -> None:
        self._test_dir, self._environment, self._run_options = test_dir, environment, run_options
        self._stopped = threading.Event()
        self._worker: Worker | None = None
        self._importer: Process | None = None
        self._runner: Process | None = None
        self._listing: FileListing | None = None
        self.compiled: set[str] = set()  # The files that its worker has imported before.

    @property
    def file(self) -> str | None:
        """The test file that is open."""
        return self._listing.file if self._listing else None

    def interrupt(self) -> None:
        """Stops the worker, from any thread. The call in progress raises Stopped."""
        self._stopped.set()
        if (worker := self._worker) is not None:
            worker.signal(signal.SIGTERM)

    def close(self) -> None:
        """Ends all the slot's processes."""
        for process in (self._runner, self._importer, self._worker):
            _end(process, Output())

    def open(self, file: str) -> FileListing:
        """Imports a file, unless it is the open one, and returns what it holds."""
        known = self._listing
        # A file whose import died is not tried again for each of its cases.
        if known and known.file == file and (_is_alive(self._importer) or not known.names):
            return known
        for process in (self._runner, self._importer):
            _end(process, Output())
        self._listing = self._import(file)
        self.compiled.add(file)
        self._check_stopped()
        return self._listing

    def _import(self, file: str) -> FileListing:
        worker, output = self._started_worker(), Output()
        request = {"path": str(discovery.location(self._test_dir, file))}
        try:
            self._importer = worker.fork(request, _START_SECONDS, output)
            reply = self._importer.receive(self._run_options.import_timeout, output)
        except ProcessLost as lost:
            error = f"{lost} during the import"
            if lost.timed_out:
                error = f"The import took more than {self._run_options.import_timeout:g} s"
            elif lost.returncode >= 0 and (last_line := str(output).strip().rpartition("\n")[2]):
                error += f": {text.one_line(last_line)}"
            return FileListing(file, error=error, log=text.without_framework(str(output)))
        return FileListing(
            file,
            frozenset(reply["names"]),
            error=reply["message"],
            skipped=reply.get("skipped", ""),
            log=f"{output}{reply['traceback']}",
            can_fork=reply.get("can_fork", False),
        )

    def _started_worker(self) -> Worker:
        if self._worker is None or self._worker.ended:
            self._check_stopped()
            self._worker, output = Worker(self._environment), Output()
            self._check_stopped()
            try:
                self._worker.receive(_START_SECONDS, output)
            except ProcessLost as lost:
                self._check_stopped()
                raise SuiteError(f"a worker did not start. {lost}:\n{output}") from None
        return self._worker

    def _check_stopped(self) -> None:
        if self._stopped.is_set():
            raise Stopped

    def run(
        self, case: Case, following: Case | None, expect: Callable[[Result], Result]
    ) -> tuple[Result, str]:
        """Runs a case, and returns its result and log. See Note [Sharing a process].

        `following` is the next case, so that pytest keeps the fixtures that the two share.
        """
        first = self._attempt(case, following, self._run_options.count_ops)
        result = expect(first.result)
        if not result.is_bad or first.conclusive:
            return result, first.log
        _end(self._runner, Output())
        second = self._attempt(case, following, may_intrude=False)
        result = expect(second.result)
        if result.device_ops is None:
            result.device_ops = first.result.device_ops
        if result.is_bad:
            return result, second.log
        result.rerun = True
        earlier = f"[That was in a fresh process. Before it: {first.result.message}]"
        return result, f"{second.log}\n{earlier}\n{first.log}"

    def _attempt(self, case: Case, following: Case | None, may_intrude: bool) -> _Attempt:
        listing = self.open(case.file)
        if case.name not in listing.names:
            return _Attempt(_absent(case, listing), listing.log)
        assert self._importer is not None
        fresh, output = not _is_alive(self._runner), Output()
        alone = self._run_options.isolate or following is None
        request = {
            "name": case.name,
            "following": following.name if following and not alone else None,
            "may_intrude": may_intrude,
        }
        started = time.monotonic()
        try:
            if fresh and listing.can_fork:
                self._runner = self._importer.fork({}, _START_SECONDS, output)
            elif fresh:
                self._runner = self._importer
            assert self._runner is not None
            reply = self._runner.ask(request, self._run_options.timeout, output)
        except ProcessLost as lost:
            self._check_stopped()
            result = Result(case.nodeid, "error", time.monotonic() - started, lost.returncode)
            result.message = str(lost)
            if lost.timed_out:
                result.status, result.returncode = "timeout", -1
                result.message = f"The case took more than {self._run_options.timeout:g} s"
            return _Attempt(result, text.without_framework(str(output)), fresh)
        duration = time.monotonic() - started
        trace, changed = reply.pop("traceback", ""), reply.pop("changed_state")
        intruded = reply.pop("intruded")
        result = Result(case.nodeid, duration=duration, **reply)
        result.returncode = int(result.is_bad)
        if changed:
            output.add(f"\n[The case changed {', '.join(changed)}, so its process ends]\n".encode())
        if changed or self._run_options.isolate:
            self._runner.end(output)
        return _Attempt(result, f"{output}{trace}", fresh and not intruded)


def _is_alive(process: Process | None) -> bool:
    return process is not None and not process.ended


def _end(process: Process | None, output: Output) -> None:
    if process is not None and not process.ended:
        process.end(output)


def _absent(case: Case, listing: FileListing) -> Result:
    if listing.skipped and not listing.error:
        return Result(case.nodeid, "skipped", message=listing.skipped)
    message = listing.error or "The file has no such case on this machine. Collect it again."
    return Result(case.nodeid, "error", returncode=1, message=message)
