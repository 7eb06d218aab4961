"""`foothill suite report`."""

from __future__ import annotations

import argparse
import dataclasses
import gc
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from foothill.suite import cases, files, progress, text
from foothill.suite.cases import Result, Shard
from foothill.suite.errors import SuiteError
from foothill.suite.report import earlier, markdown, overview, page, reading
from foothill.suite.report.reading import ShardResults
from foothill.suite.report.summary import TITLES, Summary

LABELS = ("pytorch_version", "torch_npu_whl", "patch_count", "docker_image", "runner")
_NAME = "npu-full-test-summary"
_LARGEST_STEP_SUMMARY = 1_000_000  # GitHub drops one of more than 1 MiB.
_CASES_ON_THE_TERMINAL = 10


@dataclasses.dataclass(frozen=True)
class Outputs:
    """The paths of a report's three forms."""

    markdown: Path
    json: Path
    html: Path

    @classmethod
    def within(cls, folder: Path) -> Outputs:
        """The usual names, in `folder`."""
        return cls(*(folder / f"{_NAME}.{suffix}" for suffix in ("md", "json", "html")))


def report(arguments: argparse.Namespace) -> bool:
    """Reads the results below `--reports-root` and writes the report. True if the run passed."""
    gc.disable()  # Millions of objects, and no cycle among them.
    root = arguments.reports_root
    matrix = _list_argument(arguments.shard_matrix_json, "--shard-matrix-json")
    collection = files.read_object(arguments.cases_summary) if arguments.cases_summary else None
    try:
        sizes, planned = _planned_sizes(collection or {}), _planned(arguments.cases_by_file_dir)
    except files.SHAPE_ERRORS as error:
        flags = "--cases-summary and --cases-by-file-dir"
        raise SuiteError(f"{flags} take what `collect` wrote, but: {error!r}") from None
    baseline = earlier.baseline(arguments.baseline)
    # Where no shard has uploaded anything there is no folder, and the report must still say so.
    found = reading.find(root, arguments.baseline) if root.exists() else reading.ResultFiles()
    wanted = {_shard(entry) for entry in matrix or ()}
    wanted = wanted or {*found.shards, *(shard for shard, size in sizes.items() if size)}
    shards = [reading.read_shard(shard, found.shards.get(shard)) for shard in wanted]
    if not matrix and collection is None:
        shards += [ShardResults(shard) for shard in set(_siblings(shards)) - wanted]
    for read in shards:
        _check_size(read, sizes.get(read.shard, 0))
    summary = Summary(
        sorted(shards, key=lambda read: read.shard) + reading.read_junit(found.xml),
        labels={name: getattr(arguments, name) for name in LABELS},
        collection=collection,
        planned=planned,
        special=_special(arguments.special_reports_root, arguments.expected_special_tests_json),
        baseline=baseline,
        some_shards=bool(matrix),
    )
    if not summary.reported:
        progress.warn(f"there are no results in {root}")
    return publish(summary, _outputs(arguments))


def _outputs(arguments: argparse.Namespace) -> Outputs:
    given = {kind: getattr(arguments, f"output_{kind}") for kind in ("markdown", "json", "html")}
    root = arguments.reports_root
    named = (path.parent for path in given.values() if path)
    usual = Outputs.within(next(named, root.parent if root.is_file() else root))
    return dataclasses.replace(usual, **{kind: path for kind, path in given.items() if path})


def _list_argument(value: str | None, flag: str) -> list[Any] | None:
    if value is None or not value.strip():
        return None
    try:
        entries = json.loads(value)
    except json.JSONDecodeError:
        entries = None
    if not isinstance(entries, list):
        raise SuiteError(f"""{flag} takes a JSON list, such as '["a", "b"]', not {value!r}""")
    return entries


def _shard(entry: object) -> Shard:
    if (shard := Shard.parse(str(entry))) is None:
        raise SuiteError(f'--shard-matrix-json takes "dist-N", "reg-N" or N, not {entry!r}')
    return shard


def _planned_sizes(collection: Mapping[str, Any]) -> dict[Shard, int]:
    return {
        Shard(kind, number): int(size)
        for kind in cases.KINDS
        for number, size in enumerate(
            collection.get(kind, {}).get("cases_summary", {}).get("shard_sizes", ()), 1
        )
    }


def _siblings(shards: Iterable[ShardResults]) -> Iterator[Shard]:
    """All the shards of the run, going by each one's record of how many of its kind there are."""
    for read in shards:
        for number in range(1, read.num_shards + 1):
            yield Shard(read.shard.kind, number)


def _check_size(read: ShardResults, planned: int) -> None:
    if (
        read.folder
        and not read.why_incomplete
        and not read.is_partial
        and read.counts["total"] < planned
    ):
        read.why_incomplete = f"{read.counts['total']:,} of {planned:,} cases have a result"


def _planned(folder: Path | None) -> dict[str, list[str]]:
    if folder is None:
        return {}
    paths = [path for kind in cases.KINDS for path in folder.glob(f"{kind}_cases_by_file.jsonl")]
    if not paths:
        raise SuiteError(f"--cases-by-file-dir: {folder} has no regular_cases_by_file.jsonl")
    rows = (row for path in paths for row in files.read_lines(path) if "file_path" in row)
    return {cases.normal_path(row["file_path"]): [*map(str, row["cases"])] for row in rows}


def _special(root: Path | None, expected: str | None) -> list[dict[str, Any]]:
    """Results that other jobs have written, each as `special_test_<name>.json`."""
    found = {}
    for path in sorted(root.rglob("special_test_*.json")) if root else ():
        content = files.read_object(path)
        found[str(content.get("name") or path.stem.removeprefix("special_test_"))] = content
    names = _list_argument(expected, "--expected-special-tests-json") or sorted(found)
    absent = {"group": "-", "status": "MISSING", "duration": 0.0, "returncode": "-", "note": "-"}
    return [
        {"name": name} | {key: found.get(name, {}).get(key, value) for key, value in absent.items()}
        for name in map(str, names)
    ]


def publish(summary: Summary, outputs: Outputs) -> bool:
    """Writes every form of the report. True if the run passed."""
    files.write_object(outputs.json, overview.as_json(summary))
    for kind in cases.KINDS:
        of_kind = {f: results for f, results in summary.by_file.items() if cases.kind_of(f) == kind}
        files.write_by_file(
            outputs.json.with_name(f"{kind}_{reading.BY_FILE}"), of_kind, Result.record
        )
    lines = list(markdown.lines(summary))
    files.write_text(outputs.markdown, "\n".join(lines) + "\n")
    files.append_to_github_file("GITHUB_STEP_SUMMARY", _within_step_summary(lines))
    page.write(summary, outputs.html)
    _print(summary)
    progress.say(f"Report: {outputs.html}")
    return summary.status == "PASSED"


def _within_step_summary(lines: Iterable[str]) -> Iterator[str]:
    size = 0
    for line in lines:
        size += len(line.encode()) + 1
        if size > _LARGEST_STEP_SUMMARY:
            yield "\nThe rest is in the Markdown file."
            return
        yield line


def _print(summary: Summary) -> None:
    for read in summary.shards:
        if read.why_incomplete or read.folder is None:
            reason = read.why_incomplete or "it sent no results"
            progress.say(f"Shard {read.shard} is {read.status}: {reason}")
    if summary.unaccounted:
        progress.say(f"Planned, but not executed: {summary.unaccounted:,}")
    for key, results in summary.lists.items():
        if results:
            progress.say(f"{TITLES[key]}: {len(results):,}")
        for result in results[:_CASES_ON_THE_TERMINAL] if key.startswith("new_") else ():
            progress.say(f"  {text.one_line(result.nodeid)}")
    tally = ", ".join(f"{number:,} {key}" for key, number in summary.counts.items())
    progress.say(f"{summary.status}: {tally}, in {text.duration(summary.duration)}")
