"""`foothill suite run`: one shard, or the named files."""

from __future__ import annotations

import argparse
import contextlib
import zlib
from collections.abc import Sequence

from foothill.suite import cases, discovery, plan, progress, text
from foothill.suite.cases import Case, Result, Shard
from foothill.suite.disabled import Disabled
from foothill.suite.errors import SuiteError, WriteError
from foothill.suite.expectations import Expectations
from foothill.suite.job import BUNDLED, Job
from foothill.suite.plan import ShardPlan
from foothill.suite.pool.pool import Pool
from foothill.suite.pool.slot import RunOptions
from foothill.suite.recorder import Recorder

_MANY_WORKERS = 128


def run(arguments: argparse.Namespace) -> bool:
    """Runs the cases that the flags name. True if some ran, and none went wrong."""
    if not arguments.test_files and not arguments.cases_json:
        raise SuiteError("run needs --cases-json or --test-files")
    runner = Runner(arguments)
    if arguments.test_files:
        names = discovery.named_files(runner.job.test_dir, arguments.test_files)
        distributed = cases.DISTRIBUTED in map(cases.kind_of, names)
        counts = runner.run_files(cases.DISTRIBUTED if distributed else cases.REGULAR, names)
    else:
        counts = runner.run_plan(ShardPlan.read(arguments.cases_json, runner.job.target.device))
    return counts["total"] > 0 and cases.bad_count(counts) == 0


class Runner:
    """Runs shards with one command's flags, and records their results."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        self.job = Job(arguments)
        target = self.job.target
        listed = arguments.expected_failures
        if listed is None and self.job.test_dir == BUNDLED and target.emulator:
            listed = BUNDLED / "expected_failures.yml"
        self._expectations = Expectations(listed, target.device)
        self._disabled = Disabled(arguments.disabled_testcases, target.device, target.chip)
        if malformed := self._disabled.malformed:
            progress.warn(f"{malformed[0]}. Such keys match nothing; there are {len(malformed)}.")
        if arguments.max_workers > _MANY_WORKERS:
            progress.warn(f"each of {arguments.max_workers} workers will import torch")
        self._run_options = RunOptions(
            arguments.timeout, arguments.import_timeout, arguments.isolate, arguments.count_ops
        )

    def run_files(self, kind: str, names: Sequence[str]) -> dict[str, int]:
        """Runs the cases of these files as shard 1 of `kind`, and returns the counts."""
        return self._run(ShardPlan(Shard(kind, 1), []), names)

    def run_plan(self, planned: ShardPlan) -> dict[str, int]:
        """Runs a shard that `collect` planned, and returns the counts."""
        return self._run(planned, None)

    def _run(self, planned: ShardPlan, names: Sequence[str] | None) -> dict[str, int]:
        arguments, shard = self._arguments, planned.shard
        serial = shard.kind == cases.DISTRIBUTED
        workers = 1 if serial else arguments.max_workers
        info = {
            "num_shards": planned.num_shards,
            "selection_mode": "cases_json" if names is None else "custom_files",
            "filtered": bool(arguments.case or arguments.quick_test or arguments.one_in > 1),
            "execution_mode": "serial" if workers == 1 else "concurrent",
            "concurrent_workers": workers,
            "per_case_isolation": arguments.isolate,
            "disabled_count": self._disabled.count,
            "settings": self.job.description(),
        }
        recorder = Recorder(arguments.report_dir, shard, info, self.job.command, arguments.resume)
        progress.say(
            f"Shard {shard} on {self.job.target.describe()}, {text.counted(workers, 'worker')}"
        )
        try:
            with self.job.pool(workers, self._run_options, all_cards=serial) as pool:
                if names is not None:
                    planned = ShardPlan.of(shard, plan.list_cases(pool, names, then_run=True))
                self._execute(planned, pool, recorder)
        except BaseException:
            with contextlib.suppress(WriteError):  # It must not hide the first error.
                recorder.finish()
            raise
        counts = recorder.finish()
        tally = ", ".join(f"{number:,} {key}" for key, number in counts.items() if number)
        progress.say(f"Shard {shard}: {tally or 'no case ran'}")
        return counts

    def _execute(self, planned: ShardPlan, pool: Pool, recorder: Recorder) -> None:
        unimported = {each.file: each for each in planned.unimported}
        chosen = [*(Case(file, "") for file in unimported), *self._selected(planned.cases)]
        left = recorder.plan(chosen)
        if len(left) < len(chosen):
            progress.say(f"Resuming: {len(left):,} of {text.counted(len(chosen), 'case')} are left")

        def done(case: Case, result: Result, log: str) -> None:
            recorder.add(case, result, log)
            noted = result.is_bad or self._arguments.verbose
            bar.advance(result.status, f"{case.nodeid} {result.message}" if noted else None)

        with progress.Progress("Running", len(left)) as bar:
            runnable = []
            for case in left:
                if not case.name and (file := unimported.get(case.file)):
                    result = Result(case.nodeid, file.status, message=file.message)
                    result.returncode = int(result.is_bad)
                    done(case, self._expectations.apply(result), file.log)
                elif (reason := self._disabled_because(case)) is not None:
                    done(case, Result(case.nodeid, "skipped", message=reason), "")
                else:
                    runnable.append(case)
            pool.run(runnable, self._expectations.apply, done)

    def _disabled_because(self, case: Case) -> str | None:
        classes, _, method = case.name.partition("::")
        return self._disabled.reason(classes, method)

    def _selected(self, everything: Sequence[Case]) -> Sequence[Case]:
        arguments = self._arguments
        patterns = [cases.matcher(each, self.job.target.device) for each in arguments.case]
        return [
            case
            for case in everything
            if (not patterns or any(matches(case.nodeid) for matches in patterns))
            and zlib.crc32(ascii(case.nodeid).encode()) % arguments.one_in == 0
        ][: arguments.quick_test]
