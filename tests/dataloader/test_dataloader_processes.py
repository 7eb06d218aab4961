"""Start methods, tensors that cross processes, and processes that die.

The `scenario` fixture fails a test if an assertion in the scenario does, or if a process stays.
"""

import re
import signal
from pathlib import Path

import pytest
import torch
from dataloader_scenarios import Rows, check_epoch
from torch.utils.data import DataLoader
from torch.utils.data._utils import signal_handling


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_persistent_workers_deliver_pinned_batches(method, scenario):
    scenario("pinned_persistent_workers", method)


@pytest.mark.parametrize("method", ["spawn", pytest.param("forkserver", marks=pytest.mark.slow)])
def test_batch_made_on_the_device_by_a_worker_arrives_there(method, scenario):
    scenario("workers_that_use_the_device", method)


def test_forked_worker_cannot_use_the_device():
    torch.ones(1, device="npu")
    batches = iter(DataLoader(Rows("npu"), num_workers=1, multiprocessing_context="fork"))
    with pytest.raises(RuntimeError, match="Cannot re-initialize NPU in forked subprocess"):
        next(batches)
    batches._shutdown_workers()


def test_tensor_sent_to_another_process_is_a_copy_on_the_same_device(scenario):
    scenario("tensors_between_processes")


def test_workers_end_when_the_parent_is_killed(scenario):
    assert "workers 2" in scenario("parent_dies", returncode=-signal.SIGKILL)


def test_watchdog_notices_the_death_of_the_parent(scenario):
    output = scenario("watchdog_outlives_parent", returncode=-signal.SIGKILL)
    assert "parent alive: True\nparent alive: False\n" in output


def test_fatal_signal_in_a_worker_is_an_error_and_a_fresh_loader_works(scenario):
    output = scenario("fatal_signals_in_workers")
    for number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGKILL):
        (line,) = (line for line in output.splitlines() if f"{number.name} ->" in line)
        assert f"is killed by signal: {signal.strsignal(number)}" in line
    assert "Unexpected segmentation fault encountered in worker" in output


def test_worker_signal_handlers_explain_a_fatal_signal(scenario):
    output = scenario("signal_handlers_installed_directly", returncode=-signal.SIGSEGV)
    assert "sum 3.0\nERROR: Unexpected segmentation fault encountered in worker" in output


def test_worker_pids_are_removed_once_and_a_fresh_loader_works():
    def make_loader():
        return DataLoader(
            Rows("cpu"), 2, num_workers=1, pin_memory=True, multiprocessing_context="fork"
        )

    batches = iter(make_loader())
    key, pids = id(batches), tuple(worker.pid for worker in batches._workers)
    signal_handling._remove_worker_pids(key)
    signal_handling._set_worker_pids(key, pids)
    check_epoch(batches, "npu", pinned=True)
    with pytest.raises(ValueError, match="Cannot find worker information"):
        signal_handling._remove_worker_pids(key)
    assert check_epoch(make_loader(), "npu", pinned=True).isdisjoint(pids)


@pytest.mark.slow
def test_sample_in_the_manual(python):
    manual = (Path(__file__).parents[2] / "docs/data-loading.md").read_text()
    (sample,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    assert python(sample).stdout.count("device='npu:0'") == 4
