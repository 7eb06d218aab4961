"""`foothill suite check`: discover, collect, run and report on one machine."""

from __future__ import annotations

import argparse

from foothill.suite import cases, discovery
from foothill.suite.cases import Shard
from foothill.suite.errors import SuiteError
from foothill.suite.report import command as report
from foothill.suite.report import earlier, reading
from foothill.suite.report.summary import Summary
from foothill.suite.run import Runner


def check(arguments: argparse.Namespace) -> bool:
    """Runs the selected files and writes the report. True if the run passed."""
    rules = discovery.PathRules.read(arguments.case_paths_config)
    # Before the run, which may write over it.
    baseline = earlier.baseline(arguments.baseline)
    runner = Runner(arguments)
    test_dir, folder = runner.job.test_dir, arguments.report_dir
    if arguments.test_files:
        names = discovery.named_files(test_dir, arguments.test_files)
    else:
        names = [file for file in discovery.all_files(test_dir) if rules.selects(file)]
    if not names:
        because = f" that {rules.path} selects" if rules.path else ""
        raise SuiteError(f"{test_dir} has no test_*.py file{because}")
    shards = []
    for kind in reversed(cases.KINDS):
        if of_kind := [file for file in names if cases.kind_of(file) == kind]:
            runner.run_files(kind, of_kind)
            shards.append(Shard(kind, 1))
    summary = Summary([reading.read_shard(shard, folder) for shard in shards], baseline=baseline)
    return report.publish(summary, report.Outputs.within(folder))
