"""Hands files and cases to the slots, each of which has a thread."""

from __future__ import annotations

import collections
import concurrent.futures
import os
import threading
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from pathlib import Path

from foothill.suite.cases import Case, Result
from foothill.suite.pool.slot import FileListing, RunOptions, Slot
from foothill.suite.settings import Settings

_LARGEST_BATCH = 100


def core_count() -> int:
    """The number of cores that this process may use."""
    return len(os.sched_getaffinity(0))


class Pool:
    """Runs work in several workers at once, and calls the callbacks one at a time.

    Each entry of `cards` holds the variables that give one worker its device.
    """

    def __init__(
        self,
        cards: Sequence[Mapping[str, str]],
        settings: Settings,
        run_options: RunOptions,
        search_path: Sequence[Path],
    ) -> None:
        self._slots = [
            Slot(
                Path(settings.test_dir),
                self._environment(each, settings, len(cards), search_path),
                run_options,
            )
            for each in cards
        ]
        self._threads = concurrent.futures.ThreadPoolExecutor(len(self._slots))
        self._lock = threading.Lock()

    @staticmethod
    def _environment(
        device: Mapping[str, str], settings: Settings, size: int, search_path: Sequence[Path]
    ) -> dict[str, str]:
        variables = {
            "OMP_NUM_THREADS": str(max(1, core_count() // size)),
            "OPENBLAS_NUM_THREADS": "1",  # Its threads start at import, and would forbid a fork.
            "PYTHONHASHSEED": "0",  # Some cases are named after the order of a set.
            **os.environ,
            **device,
            **settings.variables(),
            "NO_TD": "1",
            "PYTHONUNBUFFERED": "1",
            "TORCH_DEVICE_BACKEND_AUTOLOAD": "1",
        }
        variables.pop("CI", None)  # It changes which tests PyTorch generates.
        if settings.device == "npu":
            variables["PYTORCH_TEST_NPU"] = "1"
        if settings.slow:
            variables["PYTORCH_TEST_WITH_SLOW"] = "1"
        inherited = filter(None, variables.get("PYTHONPATH", "").split(os.pathsep))
        folders = [str(Path(folder).absolute()) for folder in [*map(str, search_path), *inherited]]
        return variables | {"PYTHONPATH": os.pathsep.join(folders)}

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self._on_each_slot(lambda slot: slot.close())
        finally:
            self._threads.shutdown()

    def _on_each_slot(self, work: Callable[[Slot], None]) -> None:
        futures = []
        try:
            for slot in self._slots:
                futures.append(self._threads.submit(work, slot))
            for future in concurrent.futures.as_completed(futures):
                future.result()
        except BaseException:
            for slot in self._slots:
                slot.interrupt()
            concurrent.futures.wait(futures)
            raise

    def list_cases(
        self, files: Sequence[str], done: Callable[[FileListing], None], *, then_run: bool = False
    ) -> None:
        """Imports each file and calls `done` with what it holds.

        With `then_run`, idle workers import the files too, to be ready to run their cases.
        """
        waiting = collections.deque(files)
        # A slot with no file of its own imports one all the same, to be ready to run its cases.
        spare = min(core_count(), len(self._slots)) - len(files) if then_run and files else 0
        waiting.extend(files[turn % len(files)] for turn in range(spare))
        listed: set[str] = set()

        def work(slot: Slot) -> None:
            while True:
                with self._lock:
                    if not waiting:
                        return
                    file = waiting.popleft()
                    if file in listed:
                        continue
                listing = slot.open(file)
                with self._lock:
                    if file not in listed:
                        listed.add(file)
                        done(listing)
                    if spare > 0 and len(waiting) <= spare:
                        return

        self._on_each_slot(work)

    def run(
        self,
        cases: Iterable[Case],
        expect: Callable[[Result], Result],
        done: Callable[[Case, Result, str], None],
    ) -> None:
        """Runs the cases. Each result goes through `expect`, and then with its log to `done`."""
        queue = _Queue(cases, len(self._slots))

        def work(slot: Slot) -> None:
            while True:
                with self._lock:
                    batch = queue.take(slot.file, slot.compiled)
                if not batch:
                    return
                for case, following in zip(batch, [*batch[1:], None], strict=True):
                    result, log = slot.run(case, following, expect)
                    with self._lock:
                        done(case, result, log)

        self._on_each_slot(work)


class _Queue:
    """Hands out cases. A slot keeps to its file, then starts a new one, then helps the others."""

    def __init__(self, cases: Iterable[Case], slots: int) -> None:
        self._waiting: dict[str, collections.deque[Case]] = {}
        for case in sorted(cases):
            self._waiting.setdefault(case.file, collections.deque()).append(case)
        self._started: set[str] = set()
        self._slots = slots

    def take(self, file: str | None, compiled: Container[str]) -> list[Case]:
        """The next cases for a slot that has `file` open and has imported `compiled` before."""
        if not self._waiting:
            return []
        if file is None or file not in self._waiting:
            file = max(
                self._waiting,
                key=lambda f: (f not in self._started, f in compiled, len(self._waiting[f])),
            )
        self._started.add(file)
        waiting = self._waiting[file]
        # Batches shrink towards the end, so that the slots finish together.
        share = len(waiting) if self._slots == 1 else len(waiting) // (4 * self._slots)
        batch = [waiting.popleft() for _ in range(min(max(share, 1), _LARGEST_BATCH))]
        if not waiting:
            del self._waiting[file]
        return batch
