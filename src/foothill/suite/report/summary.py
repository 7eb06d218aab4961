"""Everything that the reports say, worked out once."""

from __future__ import annotations

import collections
import dataclasses
import functools
import heapq
from collections.abc import Mapping, Sequence
from typing import Any

from foothill.suite import cases
from foothill.suite.cases import Case, Result
from foothill.suite.report import causes
from foothill.suite.report.reading import ShardResults

_SLOWEST = 20


@dataclasses.dataclass(frozen=True)
class FileRow:
    """One test file's line in the table of files."""

    file: str
    shards: list[str]
    planned: int
    counts: dict[str, int]

    @property
    def failure_rate(self) -> str:
        """The share of its cases that failed, had an error or timed out."""
        return f"{cases.bad_count(self.counts) / max(self.counts['total'], 1):.1%}"


@dataclasses.dataclass
class Summary:
    """The results of all shards, and the figures and lists that follow from them."""

    shards: Sequence[ShardResults]
    labels: Mapping[str, str | None] = dataclasses.field(default_factory=dict)
    collection: Mapping[str, Any] | None = None
    planned: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)  # Ids by file.
    special: Sequence[Mapping[str, Any]] = ()
    baseline: Mapping[str, bool] | None = None  # Whether each case that ran then was failing.
    some_shards: bool = False  # Whether the shards were named, so that others may be left out.

    @functools.cached_property
    def results(self) -> list[Result]:
        """The results of all shards."""
        return [result for shard in self.shards for result in shard.results]

    @functools.cached_property
    def status(self) -> str:
        """The run's verdict: PASSED, FAILED or NO TESTS."""
        statuses = {shard.status for shard in self.shards}
        if statuses - {"PASSED", "NO TESTS"} or any(s["status"] != "PASSED" for s in self.special):
            return "FAILED"
        if self.unaccounted:
            return "FAILED"
        return "PASSED" if self.counts["passed"] else "NO TESTS"

    @functools.cached_property
    def unaccounted(self) -> int:
        """How many planned cases lack a result. Zero if only a part was meant to run."""
        if self.some_shards or any(shard.is_partial for shard in self.shards):
            return 0
        return sum(r.status == cases.NOT_EXECUTED for each in self.by_file.values() for r in each)

    @functools.cached_property
    def counts(self) -> dict[str, int]:
        """The number of cases of each status, over all shards."""
        return {key: sum(shard.counts[key] for shard in self.shards) for key in cases.count([])}

    @property
    def duration(self) -> float:
        """The sum of the shards' seconds."""
        return round(sum(shard.duration for shard in self.shards), 3)

    @property
    def reported(self) -> int:
        """How many shards sent results."""
        return sum(shard.folder is not None for shard in self.shards)

    @functools.cached_property
    def settings(self) -> list[dict[str, Any]]:
        """Each distinct set of settings that a shard ran with."""
        found = (shard.info.get("settings") for shard in self.shards)
        return list({str(each): each for each in found if isinstance(each, dict)}.values())

    def label(self, name: str, setting: str = "") -> str:
        """A fact about the run: as a flag gave it, or else as the shards recorded `setting`."""
        recorded = self.settings[0].get(setting, "N/A") if self.settings else "N/A"
        return self.labels.get(name) or str(recorded)

    @functools.cached_property
    def by_file(self) -> dict[str, list[Result]]:
        """The results of each test file. A planned case without one is marked not executed."""
        grouped: dict[str, list[Result]] = {file: [] for file in self.planned}
        for result in self.results:
            grouped.setdefault(result.file, []).append(result)
        device = self.label("device", "device")
        for file, nodeids in self.planned.items():
            ran = {result.nodeid for result in grouped[file]}
            for nodeid in (Case(file, Case.parse(each).name).nodeid for each in nodeids):
                if nodeid not in ran and cases.normal_id(nodeid, device) not in ran:
                    grouped[file].append(Result(nodeid, cases.NOT_EXECUTED, 0.0, None, file=file))
        for results in grouped.values():
            results.sort(key=lambda result: result.nodeid)
        return grouped

    @functools.cached_property
    def files(self) -> list[FileRow]:
        """A row for each test file, largest first."""
        shards = collections.defaultdict(list)
        for shard in self.shards:
            for file in {result.file for result in shard.results}:
                shards[file].append(str(shard.shard))
        rows = [
            FileRow(file, shards[file], len(results), cases.count(results))
            for file, results in self.by_file.items()
        ]
        return sorted(rows, key=lambda row: (-row.planned, row.file))

    @functools.cached_property
    def causes(self) -> list[tuple[str, list[Result]]]:
        """The failures, grouped by cause, with the most frequent first."""
        grouped = collections.defaultdict(list)
        for result in self.results:
            if result.is_bad:
                grouped[causes.of(result)].append(result)
        return sorted(grouped.items(), key=lambda group: (-len(group[1]), group[0]))

    @functools.cached_property
    def slowest(self) -> list[Result]:
        """The cases that took longest, slowest first."""
        return heapq.nlargest(_SLOWEST, self.results, key=lambda result: result.duration)

    @functools.cached_property
    def lists(self) -> dict[str, list[Result]]:
        """The cases that deserve a look, by their key in the JSON summary."""
        results, lists = self.results, {}
        if (was_bad := self.baseline) is not None:
            lists["new_failures"] = [r for r in results if r.is_bad and not was_bad.get(r.nodeid)]
            lists["new_passes"] = [r for r in results if really_passed(r) and was_bad.get(r.nodeid)]
        return lists | {
            "unexpected_passes": [r for r in results if r.unexpected_pass],
            "passed_without_device": [r for r in results if r.missed_the_device],
            "passed_on_rerun": [r for r in results if r.rerun],
            "expected_failures": [r for r in results if r.expected_failure and not r.is_bad],
        }


TITLES = {
    "new_failures": "New failures",
    "new_passes": "New passes",
    "unexpected_passes": "Unexpected passes",
    "passed_without_device": "Passed without touching the device",
    "passed_on_rerun": "Passed only in a fresh process",
    "expected_failures": "Expected failures",
}


def really_passed(result: Result) -> bool:
    """Whether the case passed, and not just by failing as expected."""
    return result.status == "passed" and not result.expected_failure
