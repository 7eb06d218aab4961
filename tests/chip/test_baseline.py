"""Adopting Foothill in a project that has faults: baselines, SARIF, and findings under pytest."""

import copy
import json
import sys

import pytest

from foothill import OptionError
from foothill.report import pages
from foothill.report.baseline import Baseline

TESTS = """\
import pytest, torch

def product():
    x = torch.eye(2, dtype=torch.float64).npu()
    return x @ x

@pytest.mark.parametrize("name", ["<b>", "b"])
def test_product(name):
    product()

def test_race():
    with torch.npu.stream(torch.npu.Stream()):
        x = torch.ones(4, device="npu")
    x.sum()
"""
NEW_TEST = """
def test_new():
    torch.eye(2, dtype=torch.float64).npu().mm(product())
"""
FOOTHILL_RUN = [sys.executable, "-m", "foothill", "run"]
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]


@pytest.fixture(scope="module")
def folder(command, tmp_path_factory):
    """Has old.json, the report of a project whose lines have moved since."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "test a.py").write_text(TESTS)
    flags = ["--limits", "warn", "--races", "warn", "--report", "old.json"]
    command(*FOOTHILL_RUN, *flags, "--", *PYTEST, "test a.py", cwd=folder)
    (folder / "test a.py").write_text("\n\n" + TESTS + NEW_TEST)
    return folder


@pytest.fixture
def old(folder):
    return json.loads((folder / "old.json").read_text())


def test_each_finding_names_its_tests(old):
    (refusal,), (race,) = old["refusals"], old["races"]
    assert refusal["tests"] == ["test a.py::test_product[<b>]", "test a.py::test_product[b]"]
    assert (refusal["count"], refusal["test_count"]) == (2, 2)
    assert race["tests"] == ["test a.py::test_race"]
    assert "test_product[&lt;b&gt;]" in pages.render(old, ".html")
    assert "` test a.py::test_race `" in pages.render(old, ".md")


def test_old_faults_pass_on_lines_that_moved(command, folder):
    line = [*FOOTHILL_RUN, "--baseline", "old.json", "--", *PYTEST, "test a.py", "-k", "not new"]
    result = command(*line, cwd=folder)
    assert result.stderr.endswith("old.json: 0\n")
    assert (
        "Refused by the chip: 1\n"
        "  test a.py:7  aten::matmul  in test a.py::test_product[<b>] and 1 more\n"
        "Races: 1\n"
        "  test a.py:16  aten::sum  in test a.py::test_race\n"
    ) in result.stdout


def test_a_new_fault_fails_a_run_whose_tests_pass(command, folder):
    variables = {"FOOTHILL_BASELINE": "old.json", "FOOTHILL_REPORT": "new.sarif"}
    result = command(*PYTEST, "--foothill", "test a.py", env=variables, cwd=folder, check=False)
    assert result.returncode == 1 and "4 passed" in result.stdout
    assert result.stderr.endswith(": 1\n  test a.py:19  aten::mm  in test a.py::test_new  (new)\n")
    (run,) = json.loads((folder / "new.sarif").read_text())["runs"]
    found = {
        (each["ruleId"], each["baselineState"], where["region"]["startLine"])
        for each in run["results"]
        for where in [each["locations"][0]["physicalLocation"]]
        if where["artifactLocation"]["uri"] == "test%20a.py"
    }
    assert found == {
        ("refusals", "unchanged", 7),
        ("refusals", "new", 19),
        ("races", "unchanged", 16),
    }


def test_the_summary_needs_no_option_and_covers_workers(command, folder):
    result = command(*PYTEST, "--foothill", "-n", "1", "test a.py", cwd=folder, check=False)
    assert "  test a.py:7  aten::matmul  in test a.py::test_new and 2 more\n" in result.stdout


@pytest.mark.parametrize(
    ("change", "is_new"),
    [
        ({"line": 99, "source": "return x@x"}, False),
        ({"detail": "as another release words it"}, False),
        ({"source": "return x @ y"}, True),
        ({"op": "aten::bmm"}, True),
        ({"file": "other.py"}, True),
    ],
)
def test_what_makes_a_finding_new(folder, old, change, is_new):
    old["refusals"][0] |= change
    Baseline(folder / "old.json").mark_new(old)
    assert [old[kind][0]["new"] for kind in ("refusals", "races")] == [is_new, False]


def test_a_second_copy_of_a_faulty_line_is_new(folder, old):
    old["refusals"].insert(0, old["refusals"][0] | {"detail": "another dtype"})
    Baseline(folder / "old.json").mark_new(old)
    assert [each["new"] for each in old["refusals"]] == [True, False]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_baseline_from_another_environment_and_editor(old, tmp_path, encoding):
    now = copy.deepcopy(old)
    old["races"][0]["file"] = ".venv/lib/python3.11/site-packages/library/a.py"
    now["races"][0]["file"] = "/usr/lib/python3/dist-packages/library/a.py"
    (tmp_path / "b.json").write_text(json.dumps(old, indent=4), encoding=encoding, newline="\r\n")
    Baseline(tmp_path / "b.json").mark_new(now)
    assert not now["races"][0]["new"]


@pytest.mark.parametrize(
    "text",
    ["", "[]", '{"format_version": 2}', '{"format_version": 1, "refusals": [1], "races": []}'],
)
def test_a_bad_baseline_is_refused(tmp_path, text):
    (tmp_path / "b.json").write_text(text)
    with pytest.raises(OptionError, match=r"the baseline .*b\.json"):
        Baseline(tmp_path / "b.json")


def test_the_commands_own_failure_is_kept(command, folder):
    line = [*FOOTHILL_RUN, "--baseline", "old.json", "--", "sh", "-c", "exit 7"]
    assert command(*line, cwd=folder, check=False).returncode == 7
