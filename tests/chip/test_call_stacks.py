"""Findings say who called: the user's line behind a library's, and the forward line in backward."""

import json
import sys

import pytest

from foothill.report import pages

LIBRARY = """\
import torch, torch.distributed as dist
def square(x):
    return x @ x
def reduce(x):
    return dist.all_reduce(x, async_op=True)
"""
SCRIPT = """\
import sys, threading, torch, torch.distributed as dist, torch_npu
sys.path.append("env/site-packages")
import library
torch.npu.set_device(1)
x = torch.ones(2, 2, device="npu", dtype=torch.float64, requires_grad=True)
library.square(x.detach())
library.square(x.detach())
y = x.mm(x.detach())
y.sum().backward()
dist.init_process_group("hccl", store=dist.HashStore(), rank=0, world_size=1)
work = library.reduce(z := torch.ones(2, device="npu"))
z.add_(1)
def in_thread(choose):
    if choose:
        torch.npu.set_device(1)
    torch.npu.current_device()
for choose in False, True:
    thread = threading.Thread(target=in_thread, args=[choose])
    thread.start(), thread.join()
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory, command):
    """Runs the script, and returns its JSON report and its warnings."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "env/site-packages/library").mkdir(parents=True)
    (folder / "env/site-packages/library/__init__.py").write_text(LIBRARY)
    (folder / "train.py").write_text(SCRIPT)
    options = ["--devices", "2", "--limits", "warn", "--races", "warn", "--report", "report.json"]
    run = [sys.executable, "-m", "foothill", "run", *options, "--"]
    result = command(*run, sys.executable, "train.py", cwd=folder)
    return json.loads((folder / "report.json").read_text()), result.stderr


def test_a_refusal_in_a_library_names_each_line_that_called_it(project):
    report, warnings = project
    (finding,) = (each for each in report["refusals"] if each["package"] == "library")
    assert [stack["callers"] for stack in finding["stacks"]] == [["train.py:6"], ["train.py:7"]]
    assert "called from train.py:6" in warnings


def test_a_refusal_in_backward_names_the_forward_line(project):
    report, warnings = project
    backward = [each for each in report["refusals"] if each["line"] == 9 and "mm" in each["op"]]
    assert [each["stacks"][0]["forward"] for each in backward] == ["train.py:8"]
    assert "in the backward of train.py:8" in warnings


def test_a_collective_in_a_wrapper_names_the_users_line(project):
    (race,) = project[0]["races"]
    assert "library/__init__.py:5\n    called from train.py:11\n" in race["detail"]


def test_a_new_thread_on_card_0_is_listed(project):
    (hazard,) = project[0]["hazards"]
    assert (hazard["line"], hazard["count"]) == (16, 1)
    assert "the process chose npu:1" in hazard["detail"]


@pytest.mark.parametrize("suffix", [".html", ".md"])
def test_pages_group_by_package(project, suffix):
    page = " ".join(pages.render(project[0], suffix).replace("`", "").split())
    assert page.index("In this project") < page.index("In library") < page.index("from train.py:6")
