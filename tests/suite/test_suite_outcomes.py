"""What becomes of each kind of case, and the files that say so."""

import contextlib
import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from suite_support import copy_samples, load, load_lines


def test_statuses(hazards):
    assert hazards.statuses("test_outcomes.py") == {
        "test_on_the_device": "passed",
        "test_on_the_host": "passed",
        "test_collected_and_selected": "passed",
        "test_fails[3]": "failed",
        "test_fails[40]": "failed",
        "test_setup_fails": "error",
        "test_skips": "skipped",
        "test_xfails": "passed",
        "test_listed_and_failing": "passed",
        "test_listed_and_passing": "failed",
        "test_disabled": "skipped",
        "test_subtests": "failed",
        "test_marked_and_passing": "failed",
    }


def test_reasons_are_kept(hazards):
    assert hazards["test_listed_and_failing"]["expected_failure"] == "the kernel is missing"
    assert hazards["test_disabled"]["message"] == "Disabled: too slow"
    assert hazards["test_skips"]["message"] == "not today"
    assert "printed by the case" in hazards.log("test_fails[3]")
    assert "ValueError: size 3 is wrong" in hazards.log("test_fails[3]")


def test_unexpected_passes_are_reported(hazards):
    assert sorted(hazards.summary["unexpected_passes"]) == [
        "test/test_outcomes.py::TestPlain::test_marked_and_passing",
        "test/test_outcomes.py::test_listed_and_passing",
    ]


def test_a_pass_that_never_touched_the_device_is_shown(hazards):
    assert hazards["test_on_the_device"]["device_ops"] >= 2
    assert hazards["test_on_the_host"]["device_ops"] == 0
    idle = hazards.summary["passed_without_device"]
    assert "test/test_outcomes.py::test_on_the_host" in idle
    assert "test/test_outcomes.py::test_on_the_device" not in idle


@pytest.mark.parametrize(
    ("file", "status", "words"),
    [
        ("fails", "error", "a_module_that_is_not_there"),
        ("dies", "error", "SIGABRT"),
        ("exits", "error", "SystemExit"),
        ("skips", "skipped", "no such library"),
    ],
)
def test_a_file_that_does_not_import_is_reported(hazards, file, status, words):
    case = hazards[f"test/test_import_{file}.py"]
    assert case["status"] == status
    assert words in case["message"]


def test_failures_are_grouped_by_cause(hazards):
    assert {"cause": "ValueError: size N is wrong", "count": 2} in hazards.summary["failure_causes"]


def test_the_settings_are_recorded(hazards):
    (settings,) = hazards.summary["settings"]
    assert (settings["device"], settings["emulator"]["limits"]) == ("npu", "off")


def test_each_case_has_junit_xml_that_agrees(hazards):
    tags = {"passed": [], "failed": ["failure"], "error": ["error"], "skipped": ["skipped"]}
    for case in hazards.cases:
        (path,) = hazards.folder.glob(f"junit_xmls/reg-1_{case['case_idx']}_*.xml")
        (element,) = ElementTree.parse(path).iter("testcase")
        assert [child.tag for child in element] == ["properties", *tags[case["status"]]]


VENDOR_KEYS = {
    "shard_reg-1_cases.json": "shard shard_type execution_mode concurrent_workers total_cases "
    "passed failed errors timeout skipped duration cases",
    "shard_reg-1_stats.json": "total passed failed skipped errors timeout duration returncode "
    "per_case_isolation execution_mode concurrent_workers has_distributed_files",
    "shard_reg-1_info.json": "selection_mode shard num_shards shard_type timestamp disabled_count "
    "returncode duration",
    "npu-full-test-summary.json": "overall_status requested_shards reports_collected patch_count "
    "pytorch_version torch_npu_whl docker_image runner status_counts totals file_discovery_stats "
    "planned_cases shards",
}


@pytest.mark.parametrize("name", VENDOR_KEYS)
def test_files_have_the_names_and_keys_of_the_vendor(hazards, name):
    assert set(VENDOR_KEYS[name].split()) <= set(load(hazards.folder / name))


def test_whatever_is_stored_has_a_format_version(hazards):
    stored = [load(path) for path in hazards.folder.glob("*.json")]
    stored += [load_lines(path)[0] for path in hazards.folder.glob("*.jsonl")]
    assert [each["format_version"] for each in stored] == [1] * 7


def test_a_terminal_gets_a_live_display(plain_environment, tmp_path):
    copy_samples("project", tmp_path / "test")
    line = [sys.executable, "-m", "foothill", "suite", "check", "test", "--max-workers=1"]
    line += ["--test-files=test_cards", "--quick-test=3"]
    screen, terminal = os.openpty()
    variables = plain_environment | {"TERM": "xterm", "COLUMNS": "100"}
    shown = b""
    with subprocess.Popen(line, stdout=terminal, cwd=tmp_path, env=variables) as runner:
        os.close(terminal)
        with contextlib.suppress(OSError):  # How a terminal says that the other side has closed.
            while True:
                shown += os.read(screen, 4096)
    os.close(screen)
    assert runner.returncode == 0
    assert re.search(rb"Running.*0/3.*3/3.*3 passed", shown, re.DOTALL)
