"""A line for each case as it ends, which is what `--resume` reads."""

from __future__ import annotations

import contextlib
import fcntl
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from foothill.suite import files
from foothill.suite.cases import Result
from foothill.suite.errors import SuiteError

PART = "journal.jsonl"


def read(path: Path) -> tuple[dict[str, Any], list[Result]]:
    """The settings of the run and its results. A line that was cut short is left out."""
    header: dict[str, Any] = {}
    results: dict[str, Result] = {}
    with path.open("rb") as stream:
        with contextlib.suppress(ValueError, TypeError):
            header = dict(json.loads(stream.readline()))
        files.check_version(header, path)
        for line in stream:
            with contextlib.suppress(*files.SHAPE_ERRORS):
                result = Result.from_record(json.loads(line))
                results[result.nodeid] = result
    return header.get("settings", {}), list(results.values())


class Journal:
    """A run's open journal, locked against other runs. `earlier` has the resumed results."""

    def __init__(self, path: Path, settings: Mapping[str, object], resume: bool) -> None:
        self._path = path
        with files.writing(path):
            self._stream = path.open("ab", buffering=0)
        try:
            self._lock(path)
            self.earlier = self._resumable(path, settings) if resume else []
        except SuiteError:
            self.close()
            raise
        if self.earlier:
            self._append(b"\n")  # Ends a line that was cut short.
        else:
            self._stream.truncate(0)
            self._write(files.versioned({"settings": settings}))

    def _lock(self, path: Path) -> None:
        try:
            fcntl.flock(self._stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SuiteError(f"another run is writing {path}. Use another --report-dir.") from None

    @staticmethod
    def _resumable(path: Path, settings: Mapping[str, object]) -> list[Result]:
        before, results = read(path)
        for name, value in settings.items() if results else ():
            if before.get(name) != value:
                raise SuiteError(
                    f"cannot resume {path}: its `{name}` was {before.get(name)}, and is now "
                    f"{value}. Use the same settings, or leave out --resume to start again."
                )
        return results

    def add(self, result: Result) -> None:
        """Appends a result at once, so that it survives if the run is killed."""
        self._write(result.record())

    def _write(self, value: Mapping[str, object]) -> None:
        self._append(json.dumps(value).encode() + b"\n")

    def _append(self, data: bytes) -> None:
        with files.writing(self._path):
            while data:  # A disk that fills takes a part, and says why only at the next write.
                data = data[self._stream.write(data) :]

    def close(self) -> None:
        """Closes the file, which unlocks it."""
        self._stream.close()
