"""Finds and reads results: Foothill's shards, the vendor's, and plain JUnit XML."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from foothill.suite import cases, files, journal, junit, limits, recorder
from foothill.suite.cases import Result, Shard
from foothill.suite.errors import SuiteError

SHARD_FILE = re.compile(
    r"shard_([a-z]*-?\d+)_(?:cases\.json|stats\.json|info\.json|journal\.jsonl)"
)
BY_FILE = "cases_results_by_file.jsonl"


@dataclasses.dataclass
class ShardResults:
    """What could be read of one shard."""

    shard: Shard
    folder: Path | None = None  # None if the shard is missing.
    results: list[Result] = dataclasses.field(default_factory=list)
    counts: dict[str, int] = dataclasses.field(default_factory=lambda: cases.count([]))
    duration: float = 0.0
    info: dict[str, Any] = dataclasses.field(default_factory=dict)
    num_shards: int = 1  # Of its kind.
    why_incomplete: str = ""  # Empty if the results are whole.
    unreadable: bool = False  # Whether a broken file is why.
    logs: dict[str, str] = dataclasses.field(default_factory=dict)

    @property
    def status(self) -> str:
        """The shard's verdict: the worst that applies."""
        conditions = {
            "MISSING": self.folder is None,
            "TIMEOUT": self.counts["timeout"],
            "INCOMPLETE": self.why_incomplete,
            "ERROR": self.counts["errors"],
            "FAILED": self.counts["failed"],
            "NO TESTS": not self.counts["total"],
        }
        return next((status for status, holds in conditions.items() if holds), "PASSED")

    @property
    def is_partial(self) -> bool:
        """Whether it was told to run something other than its whole list."""
        return bool(self.info.get("filtered")) or self.info.get("selection_mode") == "custom_files"

    def end_of_log(self, result: Result, size: int) -> str:
        """The last `size` bytes of a case's log, or nothing if it has none."""
        if self.folder is None or result.nodeid in self.logs:
            return self.logs.get(result.nodeid, "")[-size:]
        path = self.folder / recorder.LOGS / f"{recorder.stem(self.shard, result)}.log"
        try:
            log = path.read_bytes()
        except OSError:
            return ""
        log = log[log.find(b"\nMessage: ") + 1 :]
        return ("…" if len(log) > size else "") + log[-size:].decode(errors="replace")


@dataclasses.dataclass
class ResultFiles:
    """The folder of each shard that was found, and the XML files that belong to no shard."""

    shards: dict[Shard, Path] = dataclasses.field(default_factory=dict)
    xml: list[Path] = dataclasses.field(default_factory=list)


def find(
    root: Path, leave_out: Path | None = None, on_error: Callable[[OSError], None] | None = None
) -> ResultFiles:
    """The results at or below `root`. `on_error` hears of each folder that cannot be listed."""
    if not root.exists():
        raise SuiteError(f"{root} does not exist")
    if root.is_file():
        return ResultFiles(xml=[root])
    found, skipped = ResultFiles(), leave_out and leave_out.resolve()
    for name, folders, names in os.walk(root, onerror=on_error):
        folder = Path(name)
        matches = filter(None, map(SHARD_FILE.fullmatch, names))
        here = set(filter(None, (Shard.parse(match[1]) for match in matches)))
        for shard in here:
            if (other := found.shards.setdefault(shard, folder)) != folder:
                raise SuiteError(f"shard {shard} has results in both {other} and {folder}")
        own = (recorder.LOGS, recorder.XMLS) if here else ()
        folders[:] = sorted(
            f for f in folders if f not in own and (folder / f).resolve() != skipped
        )
        found.xml += [folder / each for each in sorted(names) if each.lower().endswith(".xml")]
    found.xml = [path for path in found.xml if not skipped or path.resolve() != skipped]
    return found


def read_junit(paths: list[Path]) -> list[ShardResults]:
    """The cases in these files as one shard, or no shard if they have none."""
    results, logs = junit.read(paths)
    if not results:
        return []
    duration = sum(result.duration for result in results)
    shard = Shard("junit", 1)
    return [ShardResults(shard, Path(), results, cases.count(results), duration, logs=logs)]


def read_shard(shard: Shard, folder: Path | None) -> ShardResults:
    """Reads a shard. A broken file makes it incomplete, so that the others are still reported."""
    read = ShardResults(shard, folder)
    if folder is not None:
        try:
            _fill(read, folder)
        except SuiteError as error:
            read.why_incomplete, read.unreadable = str(error), True
        except files.SHAPE_ERRORS as error:
            read.why_incomplete = f"its files in {folder} are not as expected: {error!r}"
            read.unreadable = True
    return read


def _fill(read: ShardResults, folder: Path) -> None:
    def load(part: str) -> dict[str, Any]:
        path = folder / read.shard.file_name(part)
        return files.read_object(path) if path.exists() else {}

    read.info, stats, listing = load("info.json"), load("stats.json"), load("cases.json")
    read.num_shards = min(int(read.info.get("num_shards", 1)), limits.SHARDS)
    if "cases" in listing:
        records = listing.pop("cases")
        read.results = [Result.from_record(record) for record in records]
        read.counts = cases.count(read.results)
    elif stats:
        read.counts = {key: int(stats.get(key, 0)) for key in read.counts}
    elif (path := folder / read.shard.file_name(journal.PART)).exists():
        read.results = journal.read(path)[1]
        read.counts = cases.count(read.results)
    read.duration = cases.seconds(stats.get("duration", listing.get("duration")))
    planned = int(listing.get("total_cases", read.info.get("planned_cases", 0)))
    if read.counts["total"] < planned:
        read.why_incomplete = f"{read.counts['total']:,} of {planned:,} cases have a result"
    elif stats.get("incomplete") or not (stats or listing):
        read.why_incomplete = "the run did not finish"
