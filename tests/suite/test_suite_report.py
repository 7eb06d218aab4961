"""`foothill suite report`: on the vendor's files, JUnit XML, and what is missing or broken."""

import gc
import json
import random
import shutil
import sys

import pytest
from suite_support import SAMPLES, SUMMARY, load, load_lines, write_shard

from foothill.suite import arguments
from foothill.suite.report import command as report_command

A, B, C, D = (f"test/test_x.py::test_{letter}" for letter in "abcd")


@pytest.fixture
def report(suite, tmp_path):
    """Reports on the folder `results`, and returns the JSON summary."""

    def run(*flags, code=1, **keywords):
        output = "--output-json=out/summary.json"
        suite(
            "report", "--reports-root=results", output, *flags, code=code, cwd=tmp_path, **keywords
        )
        return load(tmp_path / "out/summary.json")

    return run


def statuses(summary):
    return {shard["shard"]: shard["status"] for shard in summary["shards"]}


def test_a_passing_run_with_every_flag_of_the_vendor(report, tmp_path):
    write_shard(tmp_path / "results/one", "reg-1", {A: "passed", B: "skipped"})
    write_shard(tmp_path / "results/two", "dist-1", {"test/distributed/test_y.py::t": "passed"})
    (tmp_path / "special_test_jit.json").write_text('{"name": "jit", "status": "PASSED"}')
    summary = report(
        *("--output-markdown=out/summary.md", '--shard-matrix-json=["dist-1", 1]'),
        *("--pytorch-version=2.13", "--torch-npu-whl=w", "--patch-count=7", "--docker-image=i"),
        *("--runner=r", "--special-reports-root=.", '--expected-special-tests-json=["jit"]'),
        env={"GITHUB_STEP_SUMMARY": str(tmp_path / "step.md")},
        code=0,
    )
    assert (summary["overall_status"], summary["patch_count"]) == ("PASSED", "7")
    assert summary["requested_shards"] == [["distributed", 1], ["regular", 1]]
    assert [summary["totals"][key] for key in ("total", "passed", "duration")] == [3, 2, 4.0]
    header, row = load_lines(tmp_path / "out/regular_cases_results_by_file.jsonl")
    assert (header["total_cases"], row["file_path"]) == (2, "test/test_x.py")
    markdown = (tmp_path / "out/summary.md").read_text()
    assert markdown.startswith("# PyTorch NPU Full Test Summary")
    assert (tmp_path / "step.md").read_text() == markdown


def test_each_way_in_which_a_shard_falls_short(report, tmp_path):
    results = tmp_path / "results"
    write_shard(results, "reg-1", {A: "passed", B: "timeout"})
    write_shard(results, "reg-2", {C: "passed"}, total_cases=2)
    write_shard(results, "reg-3", {D: "pased"})
    write_shard(results, "reg-4", {})
    (results / "shard_reg-5_cases.json").write_text('{"cases": [')
    write_shard(results, "reg-6", {A: "passed"}, format_version=2)
    summary = report("--shard-matrix-json=[1, 2, 3, 4, 5, 6, 7]", "--exit-zero", code=0)
    assert list(statuses(summary).values()) == [
        *("TIMEOUT", "INCOMPLETE", "ERROR", "NO TESTS", "INCOMPLETE", "INCOMPLETE", "MISSING")
    ]
    assert "has format version 2" in summary["shards"][5]["note"]
    assert summary["overall_status"] == "FAILED"


@pytest.mark.parametrize("outcomes", [None, {}, {A: "skipped"}], ids=str)
def test_an_empty_run_is_no_pass(report, tmp_path, outcomes):
    if outcomes is not None:
        write_shard(tmp_path / "results", "reg-1", outcomes)
    assert report()["overall_status"] == "NO TESTS"


def test_a_missing_shard_is_noticed_without_a_matrix(report, tmp_path):
    write_shard(tmp_path / "results", "reg-1", {A: "passed"})
    (tmp_path / "results/shard_reg-1_info.json").write_text('{"num_shards": 2}')
    assert statuses(report()) == {"reg-1": "PASSED", "reg-2": "MISSING"}


def test_a_planned_case_without_a_result_is_no_pass(report, tmp_path):
    write_shard(tmp_path / "results", "reg-1", {A: "passed"})
    planned = {"file_path": "test/test_x.py", "case_count": 2, "cases": [A, B]}
    (tmp_path / "regular_cases_by_file.jsonl").write_text(json.dumps(planned))
    assert report("--cases-by-file-dir=.")["overall_status"] == "FAILED"
    row = load_lines(tmp_path / "out/regular_cases_results_by_file.jsonl")[1]
    assert [case["status"] for case in row["cases"]] == ["passed", "not_executed"]


def test_a_baseline_gives_new_failures_and_new_passes(report, tmp_path):
    write_shard(tmp_path / "results", "reg-1", {A: "passed", B: "failed", C: "error"})
    report()
    (tmp_path / "results").rename(tmp_path / "old-results")
    (tmp_path / "out").rename(tmp_path / "old-report")
    write_shard(tmp_path / "results", "reg-1", {A: "failed", B: "passed", C: "failed", D: "error"})
    for baseline in ("old-results", "old-report", "old-report/summary.json"):
        summary = report("--baseline", baseline)
        assert (summary["new_failures"], summary["new_passes"]) == ([A, D], [B])


def test_junit_xml_from_pytest(report, command, tmp_path):
    (tmp_path / "test_x.py").write_text(
        "import pytest\n"
        "def test_a(): pass\n"
        "def test_b(): pytest.skip()\n"
        "class TestC:\n"
        "    def test_d(self): raise KeyError(1)\n"
    )
    line = (sys.executable, "-m", "pytest", "--junitxml=results/a.xml")
    command(*line, check=False, cwd=tmp_path, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    (tmp_path / "results/cut.xml").write_text("<testsuite><testcase")
    report()
    rows = load_lines(tmp_path / "out/regular_cases_results_by_file.jsonl")[1:]
    assert {case["nodeid"]: case["status"] for row in rows for case in row["cases"]} == {
        A: "passed",
        B: "skipped",
        "test/test_x.py::TestC::test_d": "failed",
        "test/cut.xml": "error",
    }


def test_its_own_junit_xml_gives_the_same_totals(report, hazards, tmp_path):
    shutil.copytree(hazards.folder / "junit_xmls", tmp_path / "results")
    assert report()["totals"] | {"duration": 0} == hazards.summary["totals"] | {"duration": 0}


def test_results_of_format_version_1_open(report, tmp_path):
    """The samples are never written anew. A later format gets a folder of its own."""
    shutil.copytree(SAMPLES / "format_1", tmp_path / "results")
    summary = report("--baseline=results/report")
    assert statuses(summary) == {"reg-1": "FAILED", "reg-2": "INCOMPLETE"}
    assert [summary["totals"][key] for key in ("passed", "failed")] == [3, 1]
    assert summary["new_failures"] == []


VALUES = [None, True, -1, 1e300, 10**400, "", "x", "\ud800", [], [[]], [1], {}, {"a": None}]


def mangle(value, generator):
    key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if isinstance(value[key], dict | list) and value[key] and generator.random() < 0.8:
        mangle(value[key], generator)
    else:
        value[key] = generator.choice(VALUES)


def test_mangled_results_give_a_report(tmp_path, request, monkeypatch):
    request.addfinalizer(gc.enable)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    flags = arguments.parser().parse_args(["report", f"--reports-root={tmp_path}"])
    generator, found = random.Random(0), set()
    shutil.copytree(SAMPLES / "format_1", tmp_path, dirs_exist_ok=True)
    paths = sorted(tmp_path.glob("shard_reg-1_*.json"))
    for _ in range(60):
        path = generator.choice(paths)
        original, content = path.read_text(), load(path)
        mangle(content, generator)
        path.write_text(json.dumps(content))
        assert not report_command.report(flags)
        found.add(statuses(load(tmp_path / f"{SUMMARY}.json"))["reg-1"])
        path.write_text(original)
    assert found >= {"FAILED", "INCOMPLETE"}
