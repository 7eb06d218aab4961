"""The Markdown summary."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from foothill.suite import cases, text
from foothill.suite.report import overview
from foothill.suite.report.summary import TITLES, Summary

_MOST_CASES = 50
_COUNTS = tuple(cases.COUNT_KEYS.values())
_COUNT_TITLES = tuple(key.capitalize() for key in _COUNTS)


def lines(summary: Summary) -> Iterator[str]:
    """The lines of the summary, with all the users' text escaped."""
    yield "# PyTorch NPU Full Test Summary"
    totals = [(key.capitalize(), f"{number:,}") for key, number in summary.counts.items()]
    facts = [("Result", summary.status), *overview.facts(summary), *totals]
    yield from _table("Overview", ("Item", "Value"), facts)
    yield from _table(
        "Shards",
        ("Shard", "Status", "Total", *_COUNT_TITLES, "Duration", "Note"),
        [
            (
                s.shard,
                s.status,
                s.counts["total"],
                *_counts(s.counts),
                text.duration(s.duration),
                s.why_incomplete,
            )
            for s in summary.shards
        ],
    )
    columns = ("name", "group", "status", "duration", "returncode", "note")
    special = [[row[column] for column in columns] for row in summary.special]
    yield from _table("Special tests", [column.capitalize() for column in columns], special)
    groups = [(len(each), cause, each[0].nodeid) for cause, each in summary.causes[:_MOST_CASES]]
    yield from _table(
        "Failures by cause", ("Cases", "Cause", "Example"), groups, len(summary.causes)
    )
    failures = [result for _, each in summary.causes for result in each]
    lists = {TITLES[key]: results for key, results in summary.lists.items()}
    for title, results in (lists | {"Failures": failures}).items():
        rows = [
            (r.nodeid, r.status, r.expected_failure or r.message) for r in results[:_MOST_CASES]
        ]
        yield from _table(title, ("Case", "Status", "Message"), rows, len(results))
    yield from _table(
        "Files",
        ("File", "Shards", "Planned", *_COUNT_TITLES, "Failure rate"),
        [
            (row.file, ", ".join(row.shards), row.planned, *_counts(row.counts), row.failure_rate)
            for row in summary.files
        ],
    )


def _counts(counts: Mapping[str, int]) -> list[int]:
    return [counts[key] for key in _COUNTS]


def _table(
    title: str, columns: Sequence[str], rows: Sequence[Iterable[object]], total: int = 0
) -> Iterator[str]:
    if not rows:
        return
    yield from ("", f"## {title}", "", _row(columns), _row(["---"] * len(columns)))
    for row in rows:
        yield _row(text.markdown(str(cell)) for cell in row)
    if total > len(rows):
        yield from ("", f"The first {len(rows)} of {total:,}. The HTML page has them all.")


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
