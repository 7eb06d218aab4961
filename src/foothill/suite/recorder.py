"""Writes a shard's files: a log and JUnit XML as each case ends, and the totals at the end."""

from __future__ import annotations

import datetime
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from foothill.suite import cases, files, journal, junit, text
from foothill.suite.cases import Case, Result, Shard

LOGS, XMLS = "cases_logs", "junit_xmls"


def stem(shard: Shard, result: Result) -> str:
    """The name of a case's log and of its XML, without the suffix."""
    return f"{shard}_{result.case_idx}_{text.file_name(result.nodeid)}"


class Recorder:
    """Writes one shard's results.

    `info` describes the run. `command` gives the command line that runs one case again.
    """

    def __init__(
        self,
        folder: Path,
        shard: Shard,
        info: Mapping[str, Any],
        command: Callable[[Case], str],
        resume: bool,
    ) -> None:
        self._folder, self._shard, self._info, self._command = folder, shard, info, command
        for name in (LOGS, XMLS):
            with files.writing(folder / name):
                (folder / name).mkdir(parents=True, exist_ok=True)
        self._journal = journal.Journal(self._path(journal.PART), info["settings"], resume)
        self._results = {result.nodeid: result for result in self._journal.earlier}
        self._indices: dict[str, int] = {}
        self._planned = False
        self._earlier_seconds = self._remove_earlier_totals()
        self._started = time.monotonic()
        self._log = f"test_shard_{shard}.log"
        self._write(self._log, "ab" if resume else "wb", "")
        self._write_info({})

    def _path(self, part: str) -> Path:
        return self._folder / self._shard.file_name(part)

    def _remove_earlier_totals(self) -> float:
        """Deletes totals that would pass for this run's if it were killed.

        Returns the seconds that the resumed cases took.
        """
        for part in ("cases.json", "stats.json"):
            self._path(part).unlink(missing_ok=True)
        if not self._results:
            for name in (LOGS, XMLS):
                for stale in (self._folder / name).glob(f"{self._shard}_*"):
                    stale.unlink()
        busy = sum(result.duration for result in self._results.values())
        return float(busy / self._info["concurrent_workers"])

    def plan(self, planned: Sequence[Case]) -> list[Case]:
        """Numbers the cases, and returns those that have no result yet."""
        self._indices = {case.nodeid: index for index, case in enumerate(planned, 1)}
        self._results = {key: value for key, value in self._results.items() if key in self._indices}
        self._planned = True
        self._write_info({})
        return [case for case in planned if case.nodeid not in self._results]

    def add(self, case: Case, result: Result, log: str) -> None:
        """Writes a finished case's log, its XML and its line in the journal."""
        result.file, result.case_idx = case.file, self._indices[case.nodeid]
        result.command, result.duration = self._command(case), round(result.duration, 4)
        name = stem(self._shard, result)
        facts = {
            "Nodeid": case.nodeid,
            "Status": result.status,
            "Duration": f"{result.duration} s",
            "Return code": result.returncode,
            "Device ops": "not counted" if result.device_ops is None else result.device_ops,
            "Expected failure": result.expected_failure,
            "Command": result.command,
            "Message": result.message,
        }
        head = "".join(f"{key}: {value}\n" for key, value in facts.items() if value != "")
        for path, content in (
            (f"{LOGS}/{name}.log", f"{head}\n{log}"),
            (f"{XMLS}/{name}.xml", junit.document(case, result, log)),
        ):
            self._write(path, "wb", content)
        self._journal.add(result)
        self._results[case.nodeid] = result
        line = text.one_line(f"{case.nodeid} {result.message}", 1000)
        line = f"[{result.case_idx}] {result.status} {result.duration} s {line}\n"
        self._write(self._log, "ab", line)

    def _write(self, name: str, mode: str, content: str) -> None:
        path = self._folder / name
        with files.writing(path), path.open(mode) as stream:
            stream.write(content.encode(errors="backslashreplace"))

    def finish(self) -> dict[str, int]:
        """Writes the shard's cases and totals, even if interrupted, and returns the counts."""
        results = sorted(self._results.values(), key=lambda result: result.case_idx)
        counts = cases.count(results)
        incomplete = not self._planned or len(results) < len(self._indices)
        ending = {
            "duration": round(self._earlier_seconds + time.monotonic() - self._started, 3),
            "returncode": int(incomplete or not results or cases.bad_count(counts) > 0),
        }
        mode = {key: self._info[key] for key in ("execution_mode", "concurrent_workers")}
        listing = {
            "shard": self._shard.number,
            "shard_type": self._shard.kind,
            "total_cases": len(self._indices),
            **{key: counts[key] for key in cases.COUNT_KEYS.values()},
            **mode,
            "duration": ending["duration"],
            "cases": [result.record() for result in results],
        }
        files.write_object(self._path("cases.json"), listing, indent=None)
        flags = {
            "per_case_isolation": self._info["per_case_isolation"],
            "has_distributed_files": self._shard.kind == cases.DISTRIBUTED,
            "timed_out": counts["timeout"] > 0,
            "incomplete": incomplete,
        }
        files.write_object(self._path("stats.json"), counts | ending | mode | flags)
        self._write_info(ending)
        self._journal.close()
        return counts

    def _write_info(self, ending: Mapping[str, object]) -> None:
        identity = {
            "shard": self._shard.number,
            "shard_type": self._shard.kind,
            "timestamp": datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
            "planned_cases": len(self._indices),
        }
        files.write_object(self._path("info.json"), {**identity, **self._info, **ending})
