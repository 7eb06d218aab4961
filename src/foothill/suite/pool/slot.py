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
from foothill.suite.pool.process import Lost, Process, Worker

_START_SECONDS = 600


class Stopped(Exception):
    """The run was interrupted, so what became of this case says nothing about it."""


@dataclasses.dataclass(frozen=True)
class Policy:
    timeout: float = 1200
    import_timeout: float = 300
    isolate: bool = False
    count_ops: bool = True


@dataclasses.dataclass(frozen=True)
class Listing:
    """What the import of a file gave."""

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
    """Used by one thread at a time, except for `interrupt`."""

    def __init__(self, test_dir: Path, environment: Mapping[str, str], policy: Policy) -> None:
        self._test_dir, self._environment, self._policy = test_dir, environment, policy
        self._stopped = threading.Event()
        self._worker: Worker | None = None
        self._importer: Process | None = None
        self._runner: Process | None = None
        self._listing: Listing | None = None
        self.compiled: set[str] = set()  # The files that its worker has imported before.

    @property
    def file(self) -> str | None:
        return self._listing.file if self._listing else None

    def interrupt(self) -> None:
        self._stopped.set()
        if (worker := self._worker) is not None:
            worker.signal(signal.SIGTERM)

    def close(self) -> None:
        for process in (self._runner, self._importer, self._worker):
            _end(process, Output())

    def open(self, file: str) -> Listing:
        known = self._listing
        # A file whose import died is not tried again for each of its cases.
        if known and known.file == file and (_lives(self._importer) or not known.names):
            return known
        for process in (self._runner, self._importer):
            _end(process, Output())
        self._listing = self._import(file)
        self.compiled.add(file)
        self._check_stopped()
        return self._listing

    def _import(self, file: str) -> Listing:
        worker, output = self._started_worker(), Output()
        request = {"path": str(discovery.location(self._test_dir, file))}
        try:
            self._importer = worker.fork(request, _START_SECONDS, output)
            reply = self._importer.receive(self._policy.import_timeout, output)
        except Lost as lost:
            error = f"{lost} during the import"
            if lost.timed_out:
                error = f"The import took more than {self._policy.import_timeout:g} s"
            elif lost.returncode >= 0 and (last_words := str(output).strip().rpartition("\n")[2]):
                error += f": {text.one_line(last_words)}"
            return Listing(file, error=error, log=text.without_framework(str(output)))
        return Listing(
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
            except Lost as lost:
                self._check_stopped()
                raise SuiteError(f"a worker did not start. {lost}:\n{output}") from None
        return self._worker

    def _check_stopped(self) -> None:
        if self._stopped.is_set():
            raise Stopped

    def run(
        self, case: Case, following: Case | None, judge: Callable[[Result], Result]
    ) -> tuple[Result, str]:
        """The result and the log. See Note [Sharing a process]."""
        first = self._attempt(case, following, self._policy.count_ops)
        result = judge(first.result)
        if not result.is_bad or first.conclusive:
            return result, first.log
        _end(self._runner, Output())
        second = self._attempt(case, following, may_watch=False)
        result = judge(second.result)
        if result.device_ops is None:
            result.device_ops = first.result.device_ops
        if result.is_bad:
            return result, second.log
        result.rerun = True
        earlier = f"[That was in a fresh process. Before it: {first.result.message}]"
        return result, f"{second.log}\n{earlier}\n{first.log}"

    def _attempt(self, case: Case, following: Case | None, may_watch: bool) -> _Attempt:
        listing = self.open(case.file)
        if case.name not in listing.names:
            return _Attempt(_absent(case, listing), listing.log)
        assert self._importer is not None
        fresh, output = not _lives(self._runner), Output()
        alone = self._policy.isolate or following is None
        request = {
            "name": case.name,
            "following": following.name if following and not alone else None,
            "may_watch": may_watch,
        }
        started = time.monotonic()
        try:
            if fresh and listing.can_fork:
                self._runner = self._importer.fork({}, _START_SECONDS, output)
            elif fresh:
                self._runner = self._importer
            assert self._runner is not None
            reply = self._runner.ask(request, self._policy.timeout, output)
        except Lost as lost:
            self._check_stopped()
            result = Result(case.nodeid, "error", time.monotonic() - started, lost.returncode)
            result.message = str(lost)
            if lost.timed_out:
                result.status, result.returncode = "timeout", -1
                result.message = f"The case took more than {self._policy.timeout:g} s"
            return _Attempt(result, text.without_framework(str(output)), fresh)
        duration = time.monotonic() - started
        trace, left, watched = reply.pop("traceback", ""), reply.pop("left"), reply.pop("watched")
        result = Result(case.nodeid, duration=duration, **reply)
        result.returncode = int(result.is_bad)
        if left:
            output.add(f"\n[The case changed {', '.join(left)}, so its process ends]\n".encode())
        if left or self._policy.isolate:
            self._runner.end(output)
        return _Attempt(result, f"{output}{trace}", fresh and not watched)


def _lives(process: Process | None) -> bool:
    return process is not None and not process.ended


def _end(process: Process | None, output: Output) -> None:
    if process is not None and not process.ended:
        process.end(output)


def _absent(case: Case, listing: Listing) -> Result:
    if listing.skipped and not listing.error:
        return Result(case.nodeid, "skipped", message=listing.skipped)
    message = listing.error or "The file has no such case on this machine. Collect it again."
    return Result(case.nodeid, "error", returncode=1, message=message)
