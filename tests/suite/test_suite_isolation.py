"""Whatever a case does, it costs that one case."""

import signal

import pytest
from suite_support import is_running


def test_no_hazard_fails_its_neighbour(hazards):
    witnesses = hazards.statuses("-witness]")
    assert len(witnesses) == 12
    assert set(witnesses.values()) == {"passed"}


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("segfault", signal.SIGSEGV),
        ("abort", signal.SIGABRT),
        ("kill", signal.SIGKILL),
        ("kill_the_group", signal.SIGKILL),
    ],
)
def test_a_death_is_an_error_with_its_signal(hazards, name, number):
    case = hazards[f"[{name}-hazard]"]
    assert (case["status"], case["returncode"]) == ("error", -number)
    assert number.name in case["message"]


def test_the_log_of_a_death_has_the_stack(hazards):
    assert "in crash_here" in hazards.log("[segfault-hazard]")
    assert "os._exit(0) was called" in hazards.log("[exit_0-hazard]")
    assert "in test_it" in hazards.log("[exit_0-hazard]")


@pytest.mark.parametrize(
    "name", ["exit_0", "sys_exit", "pytest_exit", "interrupt", "closed_descriptors"]
)
def test_leaving_early_is_no_pass(hazards, name):
    assert hazards[f"[{name}-hazard]"]["status"] in ("error", "failed")


@pytest.mark.parametrize("name", ["child", "orphan"])
def test_a_process_left_running_is_killed(hazards, name):
    assert not is_running(int((hazards.folder.parent / f"test/{name}.pid").read_text()))
    assert "Processes left running, and killed: 1" in hazards.log(f"[{name}-hazard]")


def test_of_two_gigabytes_of_output_the_ends_are_kept(hazards):
    log = hazards.log("[flood-hazard]")
    assert hazards["[flood-hazard]"]["status"] == "passed"
    assert len(log) < 1 << 20
    assert "bytes of output are left out" in log
    assert log.endswith("the last words\n")


def test_corrupted_state_fails_no_neighbour(hazards):
    assert list(hazards.statuses("test_state.py").values()) == ["passed"] * 6
    assert "The case changed the default dtype" in hazards.log("changes_the_default_dtype")
    rerun = [id for id in hazards.summary["passed_on_rerun"] if "test_state.py" in id]
    assert [id.partition("::")[2] for id in rerun] == ["test_4_needs_it", "test_6_would_crash"]


def test_a_file_that_uses_the_device_at_import_is_isolated_too(hazards):
    statuses = hazards.statuses("test_device_at_import.py")
    assert list(statuses.values()) == ["passed", "passed", "error", "passed"]


def test_a_hang_is_a_timeout_with_its_stack(check):
    run = check("hangs", "--timeout=1", code=1)
    assert list(run.statuses("test_hangs.py").values()) == ["timeout", "timeout", "passed"]
    assert run["test_1_hangs"]["returncode"] == -1
    assert "in wait_here" in run.log("test_1_hangs")
    assert run.summary["shards"][0]["status"] == "TIMEOUT"
    assert run.summary["overall_status"] == "FAILED"
