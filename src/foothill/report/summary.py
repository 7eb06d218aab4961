"""Merges the journals into the report's one model, which is also its JSON."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import linecache
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from foothill._base.options import Options
from foothill.report.journals import Entry, Sample

FORMAT_VERSION = 1
# The lists whose findings fail on a card.
FAULTS = ("refusals", "races")
_MOST_TESTS = 5
_MOST_STACKS = 3

# The report's lists, by the kind of entry that fills them.
_LISTS = {
    "refusal": "refusals",
    "race": "races",
    "known": "known",
    "hazard": "hazards",
    "difference": "differences",
    "fallback": "fallbacks",
    "elsewhere": "refused_elsewhere",
    "ai_cpu": "on_ai_cpu",
    "op": "unverified",
    "synchronization": "synchronizations",
}
_LISTS_OF_A_DRY_RUN = {"uncomputed": "uncomputed", "computed": "computed"}


def summarise(
    records: Iterable[Entry | Sample],
    options: Options,
    command: Sequence[str],
    exit_code: int | None,
    complete: bool,
) -> dict[str, Any]:
    """The report, as JSON data: findings merged over processes, and each card's memory."""
    everything = list(records)
    entries = [record for record in everything if isinstance(record, Entry)]
    return {
        "format_version": FORMAT_VERSION,
        "command": list(command),
        "exit_code": exit_code,
        "complete": complete,
        "chip": options.chip if options.driver == "emulator" else "a real card",
        "settings": {"races": options.races, "limits": options.limits},
        "processes": len({record.process for record in everything}),
        **{
            name: _findings(entry for entry in entries if entry.kind == kind and _matters(entry))
            for kind, name in (_LISTS | (_LISTS_OF_A_DRY_RUN if options.dry else {})).items()
        },
        "unjudged": _unjudged(entry for entry in entries if entry.kind == "unjudged"),
        "memory": _memory([record for record in everything if isinstance(record, Sample)]),
    }


@functools.cache
def _verified() -> dict[str, list[str]]:
    table: dict[str, list[str]] = {}
    dtypes: list[str] = []
    for line in Path(__file__).with_name("verified.txt").read_text().splitlines():
        if line.startswith("["):
            dtypes = line.strip("[]").split()
        elif not line.startswith("#"):
            table |= dict.fromkeys(line.split(), dtypes)
    return table


def _matters(entry: Entry) -> bool:
    if entry.kind != "op":
        return True
    dtypes = _verified().get(entry.op.removeprefix("aten::").rstrip("_"))
    return dtypes is not None and entry.detail not in dtypes


def _findings(entries: Iterable[Entry]) -> list[dict[str, Any]]:
    groups = collections.defaultdict(list)
    for entry in entries:
        # Two lines can race on many blocks and streams, each with a text of its own.
        detail = entry.other if entry.kind == "race" else entry.detail
        groups[entry.file, entry.line, entry.op, detail].append(entry)
    findings: list[dict[str, Any]] = [
        {
            "file": relative(file),
            "line": line,
            "source": linecache.getline(file, line).strip()[:200],
            "op": op,
            "detail": group[0].detail,
            "count": sum(entry.count for entry in group),
            "processes": len({entry.process for entry in group}),
            "package": _package(file),
            "stacks": _stacks(group),
            **_tests(group),
        }
        for (file, line, op, _), group in sorted(groups.items())
    ]
    return sorted(findings, key=lambda finding: -finding["count"])


@functools.cache
def _package(file: str) -> str:
    """The package that a file belongs to, or "" for the project's own."""
    if installed := re.search(r".*/(?:site|dist)-packages/([^/]+?)(?:\.py)?(?:/|$)", file):
        return installed[1]
    if relative(file) != file:
        return ""
    packages = itertools.takewhile(lambda up: (up / "__init__.py").exists(), Path(file).parents)
    return ["", *(folder.name for folder in packages)][-1]


def _stacks(entries: Iterable[Entry]) -> list[dict[str, Any]]:
    """The most frequent ways in which the program came to the line."""
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    for entry in entries:
        if entry.callers or entry.forward:
            counts[entry.callers, entry.forward] += entry.count
    return [
        {
            "callers": [relative(caller) for caller in callers.splitlines()],
            "forward": relative(forward.strip()) if forward else None,
            "count": count,
        }
        for (callers, forward), count in counts.most_common(_MOST_STACKS)
    ]


def _tests(entries: Iterable[Entry]) -> dict[str, Any]:
    tests = sorted({entry.test for entry in entries} - {""})
    return {"tests": tests[:_MOST_TESTS], "test_count": len(tests)}


def _unjudged(entries: Iterable[Entry]) -> list[dict[str, Any]]:
    """How many calls were not checked against all of the chip's limits, for each reason."""
    counts: collections.Counter[str] = collections.Counter()
    for entry in entries:
        counts[entry.detail] += entry.count
    return [{"reason": reason, "count": count} for reason, count in counts.most_common()]


def relative(file: str) -> str:
    """The path from the current folder, if the file is below it."""
    with contextlib.suppress(ValueError, OSError):
        return str(Path(file).relative_to(Path.cwd()))
    return file


def _memory(samples: list[Sample]) -> list[dict[str, Any]]:
    start = min((sample.milliseconds for sample in samples), default=0)
    groups = collections.defaultdict(list)
    for sample in samples:
        groups[sample.process, sample.card].append(sample)
    cards: list[dict[str, Any]] = [
        {
            "process": process,
            "card": card,
            "capacity": group[0].capacity,
            "peak_allocated": max(sample.allocated for sample in group),
            "peak_reserved": max(sample.reserved for sample in group),
            "samples": [[(s.milliseconds - start) / 1000, s.allocated, s.reserved] for s in group],
        }
        for (process, card), group in groups.items()
    ]
    return sorted(cards, key=lambda card: -card["peak_reserved"])
