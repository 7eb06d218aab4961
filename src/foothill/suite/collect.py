"""`foothill suite discover` and `collect`."""

from __future__ import annotations

import argparse
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from foothill.suite import cases, discovery, files, plan, progress, sharding, text
from foothill.suite.cases import Shard
from foothill.suite.job import Job
from foothill.suite.plan import ShardPlan
from foothill.suite.pool.pool import core_count
from foothill.suite.pool.slot import FileListing, RunOptions
from foothill.suite.report import earlier


def discover(arguments: argparse.Namespace) -> bool:
    """Lists the test files of one kind that the path rules select."""
    test_dir = discovery.checked_folder(arguments.test_dir)
    rules = discovery.PathRules.read(arguments.case_paths_config)
    selected, metadata = discovery.discover(test_dir, arguments.test_type, rules)
    if arguments.output:
        files.write_text(arguments.output, "".join(f"{file}\n" for file in selected))
    else:
        for file in selected:
            progress.say(file)
    if arguments.metadata_output:
        files.write_object(arguments.metadata_output, metadata)
    if arguments.verbose:
        progress.warn(", ".join(f"{key} {value}" for key, value in metadata.items()))
    return True


def collect(arguments: argparse.Namespace) -> bool:
    """Writes the shards' lists of cases. True if there are cases, and every file imported."""
    rules = discovery.PathRules.read(arguments.case_paths_config)
    durations = earlier.durations(arguments.durations)
    job, folder = Job(arguments), arguments.output_dir
    folder.mkdir(parents=True, exist_ok=True)
    summary: dict[str, Any] = {}
    everything: list[FileListing] = []
    busy: dict[str, list[Shard]] = {}
    for kind in cases.KINDS:
        selected, metadata = discovery.discover(job.test_dir, kind, rules)
        size = min(arguments.parallel or core_count(), len(selected))
        run_options = RunOptions(import_timeout=arguments.import_timeout)
        with job.pool(size, run_options, all_cards=kind == cases.DISTRIBUTED) as pool:
            listings = plan.list_cases(pool, selected)
        count = getattr(arguments, f"{kind}_shards")
        plans = _write_shards(folder, kind, listings, count, durations)
        busy[kind] = [each.shard for each in plans if each.cases or each.unimported]
        sizes = [len(each.cases) for each in plans]
        summary["total_files_scanned"] = metadata["total_files"]
        summary[f"{kind}_files"] = metadata["type_selected"]
        summary[kind] = {
            "cases_summary": {
                "test_type": kind,
                "num_shards": count,
                "total_cases": sum(sizes),
                "shard_sizes": sizes,
            },
            "discovery_metadata": metadata,
        }
        everything += listings
    total = sum(len(listing.names) for listing in everything)
    files.write_object(folder / "cases_collection_summary.json", {"total_cases": total} | summary)
    _write_errors(arguments.error_log_dir or folder / "collection_errors", everything)
    _write_github_outputs(busy)
    broken = sum(bool(listing.error) for listing in everything)
    progress.say(
        f"Collected {text.counted(total, 'case')} from {text.counted(len(everything), 'file')} "
        f"into {folder}. {text.counted(broken, 'file')} did not import."
    )
    return total > 0 and not broken


def _write_shards(
    folder: Path,
    kind: str,
    listings: Sequence[FileListing],
    count: int,
    durations: Mapping[str, float],
) -> list[ShardPlan]:
    whole = ShardPlan.of(Shard(kind, 1), listings)
    plans = [
        ShardPlan(Shard(kind, number), part, whole.unimported if number == 1 else (), count)
        for number, part in enumerate(sharding.split(whole.cases, count, durations), 1)
    ]
    for stale in folder.glob(f"{kind}_cases_shard_*.json"):
        stale.unlink()
    for each in plans:
        each.write(folder)
    by_file: dict[str, list[str]] = {listing.file: [] for listing in listings}
    for case in whole.cases:
        by_file[case.file].append(case.nodeid)
    files.write_by_file(folder / f"{kind}_cases_by_file.jsonl", by_file)
    return plans


def _write_github_outputs(busy: Mapping[str, Sequence[Shard]]) -> None:
    """Names the shards that have work, for a workflow's two matrices and for its report."""
    outputs: dict[str, list[Any]] = {
        f"{kind}_shards": [shard.number for shard in shards] for kind, shards in busy.items()
    }
    outputs["shards"] = [str(shard) for shards in busy.values() for shard in shards]
    files.append_to_github_file(
        "GITHUB_OUTPUT", [f"{k}={json.dumps(v)}" for k, v in outputs.items()]
    )


def _write_errors(folder: Path, listings: Sequence[FileListing]) -> None:
    """Writes a log for each file that did not import or, as the vendor does, has no cases."""
    failed: dict[str, dict[str, object]] = {}
    for listing in listings:
        if listing.error or not listing.names:
            short = listing.file.removeprefix("test/").removesuffix(".py")
            log = f"{text.file_name(short)}.log"
            log = f"{len(failed)}_{log}" if log in failed else log
            reason = listing.error or listing.skipped or "The file has no cases"
            files.write_text(folder / log, f"{listing.file}: {reason}\n\n{listing.log}")
            failed[log] = {
                "file": short,
                "cases": len(listing.names),
                "test_file": listing.file,
                "log_file": log,
                "reason": reason,
            }
    summary = {"total_failed": len(failed), "failed_files": list(failed.values())}
    files.write_object(folder / "collection_errors_summary.json", summary)
