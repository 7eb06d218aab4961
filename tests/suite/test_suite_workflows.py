"""The workflows: their syntax, and their own commands, with each job in its own folder."""

import json
import shutil

import pytest
from suite_support import ROOT, SUMMARY, copy_samples, load, load_lines, program
from workflow_runner import Job, definition


def test_actionlint(command):
    workflows = sorted(ROOT.glob(".github/workflows/*.yml"))
    assert command(program("actionlint"), *workflows, cwd=ROOT).stdout == ""


class Pipeline:
    def __init__(self, command, root):
        self.command, self.root, self.artifacts = command, root, root / "artifacts"
        (self.artifacts / "wheel").mkdir(parents=True)
        copy_samples("project", root / "upstream/test")
        (root / "rules.yml").write_text("blacklist: [test_blacklisted.py]")
        # YAML reads the key `on` as true.
        declared = definition("workflows/suite.yml")[True]["workflow_call"]["inputs"]
        self.inputs = {name: each.get("default", "") for name, each in declared.items()} | {
            "repo": str(root / "upstream"),
            "case-paths-config": str(root / "rules.yml"),
            "regular-shards": 2,
            "run-flags": "--max-workers 1",
        }

    def job(self, name, folder=None, **contexts):
        folder = self.root / (folder or name)
        job = Job(self.command, folder, self.artifacts, inputs=self.inputs, **contexts)
        return job.run("suite.yml", name)

    def shard(self, cases, inputs=()):
        given = {"cases": cases, "inputs": json.dumps(self.inputs | dict(inputs))}
        job = Job(self.command, self.root / (cases or "named"), self.artifacts, inputs=given)
        return job.run("suite-shard.yml", "test")

    def report(self, folder, collect):
        job = self.job("report", folder, needs={"collect": collect})
        shutil.rmtree(self.artifacts / "report")
        assert (job.folder / "summary").read_text().startswith("# PyTorch NPU"), job.printed
        return job, load(job.folder / f"report/{SUMMARY}.json")


@pytest.fixture
def pipeline(command, tmp_path):
    pipeline = Pipeline(command, tmp_path)
    prepared = pipeline.job("prepare")
    assert not prepared.failed, prepared.printed
    return pipeline


@pytest.mark.slow
def test_the_chain_of_shards(pipeline):
    collect = pipeline.job("collect")
    assert not collect.failed, collect.printed
    outputs, cases = collect.outputs, pipeline.artifacts / "cases"
    errors = load(cases / "collection_errors/collection_errors_summary.json")
    assert [each["test_file"] for each in errors["failed_files"]] == ["test/test_broken.py"]
    collected = load(cases / "cases_collection_summary.json")
    assert collected["regular"]["cases_summary"]["shard_sizes"] == [3, 3]
    assert collected["distributed"]["cases_summary"]["shard_sizes"] == [1, 0]

    jobs = [
        pipeline.shard(f"{kind}_cases_shard_{number}")
        for kind in ("distributed", "regular")
        for number in json.loads(outputs[f"{kind}_shards"])
    ]
    assert [job.failed for job in jobs] == [False, True, False], [job.printed for job in jobs]
    logs = sorted(path.name for path in pipeline.artifacts.glob("error-logs-*/*"))
    assert logs == [
        "device.log",
        "reg-1_1_test_test_broken_py.log",
        "reg-1_3_test_nn_test_layers_py_test_wrong.log",
    ]

    job, summary = pipeline.report("report", {"result": "success", "outputs": outputs})
    assert job.failed
    assert [shard["status"] for shard in summary["shards"]] == ["PASSED", "ERROR", "PASSED"]
    assert [summary["totals"][key] for key in ("passed", "failed", "errors")] == [6, 1, 1]

    shutil.rmtree(pipeline.artifacts / "results-regular_cases_shard_1")
    job, summary = pipeline.report("again", {"result": "success", "outputs": outputs})
    assert job.failed
    assert [shard["status"] for shard in summary["shards"]] == ["PASSED", "MISSING", "PASSED"]
    rows = load_lines(job.folder / "report/regular_cases_results_by_file.jsonl")
    assert [case["status"] for case in rows[1]["cases"]] == ["not_executed"] * 2


def test_named_files_on_two_workers(pipeline):
    job = pipeline.shard("", {"test-files": "test_cards", "run-flags": "--max-workers 2"})
    assert not job.failed, job.printed
    job, summary = pipeline.report("report", {"result": "skipped", "outputs": {}})
    assert (job.failed, summary["totals"]["passed"]) == (False, 4)
    logs = job.folder.glob("results/*/cases_logs/*")
    assert {log.read_text().splitlines()[-1] for log in logs} == {"card 0", "card 1"}


def test_the_report_runs_and_fails_when_nothing_else_did(command, tmp_path):
    job, summary = Pipeline(command, tmp_path).report("report", {"outputs": {}})
    assert (job.failed, summary["overall_status"]) == (True, "NO TESTS")
