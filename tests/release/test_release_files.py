"""Files that release 0.1.0 wrote."""

import gc
import json
import sys
from pathlib import Path

import pytest
import torch
import torch_npu

from foothill.suite import arguments
from foothill.suite.report import command as report_command

FOOTHILL = [sys.executable, "-m", "foothill"]


def load(path):
    return json.loads(Path(path).read_text())


def test_a_report_is_a_baseline_and_a_new_one_has_its_keys(project, command):
    flags = ["--baseline=stored/report.json", "--report=new.json"]
    command(*FOOTHILL, "run", *flags, "--", sys.executable, "port.py", cwd=project)
    old, new = load("stored/report.json"), load("new.json")
    assert new["format_version"] == old["format_version"]
    assert all(type(new[key]) is type(value) for key, value in old.items())
    for key in ("refusals", "races", "differences", "fallbacks", "synchronizations", "memory"):
        assert old[key][0].keys() <= new[key][0].keys()
    assert [finding["new"] for finding in new["refusals"] + new["races"]] == [False] * 3


def test_saved_tensors_and_random_state_load(project):
    state = torch.load("stored/state.pt")
    assert state["weight"].device == torch.device("npu:1")
    assert state["weight"].tolist() == [[0, 3], [1, 4], [2, 5]]
    torch.npu.set_rng_state(state["rng_state"], 0)
    assert torch.equal(torch.rand(4, device="npu:0"), state["next_draw"])


def test_a_profile_is_analysed(project):
    torch_npu.profiler.profiler.analyse("stored/profile")
    (table,) = project.glob("stored/profile/*/ASCEND_PROFILER_OUTPUT/kernel_details.csv")
    assert "aten::mm" in table.read_text()


@pytest.mark.parametrize("results", ["results", "results/junit_xmls"])
@pytest.mark.parametrize("baseline", ["results", "summary", "summary/npu-full-test-summary.json"])
def test_the_suites_results_give_the_same_report(project, request, monkeypatch, results, baseline):
    request.addfinalizer(gc.enable)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    flags = [f"--reports-root=stored/{results}", f"--baseline=stored/{baseline}"]
    flags += ["--output-json=new/summary.json"]
    assert not report_command.report(arguments.parser().parse_args(["report", *flags]))
    old, new = load("stored/summary/npu-full-test-summary.json"), load("new/summary.json")
    assert old.keys() <= new.keys() and new["new_failures"] == []
    assert new["totals"] | {"duration": 0} == old["totals"] | {"duration": 0}


def test_an_interrupted_shard_resumes(project, command):
    journal = project / "stored/results/shard_reg-1_journal.jsonl"
    kept = [line for line in journal.read_text().splitlines(True) if "test_passes" not in line]
    journal.write_text("".join(kept))
    flags = ["--test-dir=test", "--cases-json=stored/shards/regular_cases_shard_1.json"]
    flags += ["--report-dir=stored/results", "--max-workers=1", "--resume", "--exit-zero"]
    done = command(*FOOTHILL, "suite", "run", *flags, cwd=project)
    assert "3 total, 1 passed, 1 failed, 1 skipped" in done.stdout
    added = journal.read_text().removeprefix("".join(kept))
    assert "test_passes" in added and "test_fails" not in added
