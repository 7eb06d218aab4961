"""Reads the results of an earlier run, for `--baseline` and `--durations`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

from foothill.suite import cases, files, junit, progress
from foothill.suite.cases import Result, Shard
from foothill.suite.errors import SuiteError
from foothill.suite.report import reading
from foothill.suite.report.summary import really_passed

_ACCEPTED = (
    "Name a folder of shards or of a report, JUnit XML, a shard's file, a JSON summary, or "
    f"*_{reading.BY_FILE} under that name."
)

OnUnreadable = Callable[[str], None]


def baseline(path: Path | None) -> dict[str, bool] | None:
    """Whether each case that ran was failing.

    A baseline is refused if any part of it cannot be read, since the failures in that part would
    be reported as new.
    """
    if path is None:
        return None

    def refuse(problem: str) -> NoReturn:
        raise SuiteError(problem)

    try:
        ran = (result for result in _executed(path, refuse) if result.status != "skipped")
        return {result.nodeid: not really_passed(result) for result in ran}
    except (SuiteError, OSError) as error:
        raise SuiteError(f"cannot use the baseline {path}: {error}") from None


def durations(path: Path | None) -> dict[str, float]:
    """The seconds that each case took. They only balance shards, so a broken part is left out."""
    if path is None:
        return {}
    return {result.nodeid: result.duration for result in _executed(path, progress.warn)}


def _executed(path: Path, on_unreadable: OnUnreadable) -> Iterator[Result]:
    empty = True
    for result in _results_in(path, on_unreadable):
        empty = False
        if result.status != cases.NOT_EXECUTED:
            yield result
    if empty:
        raise SuiteError(f"{path} holds no results of an earlier run. {_ACCEPTED}")


def _results_in(path: Path, on_unreadable: OnUnreadable) -> Iterator[Result]:
    if not path.is_file():
        yield from _folder(path, on_unreadable)
    elif path.name.endswith(reading.BY_FILE):
        yield from _by_file(path, on_unreadable)
    elif match := reading.SHARD_FILE.fullmatch(path.name):
        yield from _shard(Shard.parse(match[1]) or Shard("custom", 1), path.parent, on_unreadable)
    elif path.suffix == ".json":
        yield from _summary(path, on_unreadable)
    else:  # JUnit XML may have any name.
        hint = "" if path.suffix.lower() == ".xml" else f" (read as JUnit XML). {_ACCEPTED}"
        yield from junit.read([path], lambda problem: on_unreadable(problem + hint))[0]


def _folder(folder: Path, on_unreadable: OnUnreadable) -> Iterator[Result]:
    found = reading.find(folder, on_error=lambda error: on_unreadable(str(error)))
    for shard, its_folder in found.shards.items():
        yield from _shard(shard, its_folder, on_unreadable)
    yield from (from_xml := junit.read(found.xml, on_unreadable)[0])
    if not found.shards and not from_xml:
        for path in sorted(folder.rglob(f"*{reading.BY_FILE}")):
            yield from _by_file(path, on_unreadable)


def _shard(shard: Shard, folder: Path, on_unreadable: OnUnreadable) -> list[Result]:
    read = reading.read_shard(shard, folder)
    if read.unreadable:
        on_unreadable(f"shard {shard}: {read.why_incomplete}")
    elif read.counts["total"] > len(read.results):
        on_unreadable(f"{folder / shard.file_name('cases.json')} is missing, or lists no cases")
    elif read.why_incomplete:  # The run was interrupted. What it has is right.
        progress.warn(
            f"shard {shard} of the earlier run in {folder} is incomplete: {read.why_incomplete}"
        )
    return read.results


def _summary(path: Path, on_unreadable: OnUnreadable) -> Iterator[Result]:
    """A report's JSON summary stands for the cases that lie beside it."""
    try:
        if "overall_status" not in files.read_object(path):
            raise SuiteError(f"{path} is not the summary of a report. {_ACCEPTED}")
    except SuiteError as error:
        on_unreadable(str(error))
    for each in sorted(path.parent.glob(f"*{reading.BY_FILE}")):
        yield from _by_file(each, on_unreadable)


def _by_file(path: Path, on_unreadable: OnUnreadable) -> Iterator[Result]:
    """A line of totals, and then a line for each test file."""
    announced, found = 1, 0  # Even a report without cases has the line of totals.
    try:
        for row in files.read_lines(path):
            if "total_file" in row:
                announced = int(row["total_file"])
            else:
                found += "cases" in row
            yield from [Result.from_record(record) for record in row.get("cases", ())]
    except files.SHAPE_ERRORS as error:
        raise SuiteError(f"{path} does not hold results: {error!r}") from None
    if found < announced:
        on_unreadable(f"{path} is cut short, after the results of {found:,} test files")
