"""The report, the modes, and silencing a finding."""

import contextlib
import inspect
import json
import sys
from pathlib import Path

import pytest
import torch

import foothill

ROOT = Path(__file__).parents[2]
RUN = [sys.executable, "-m", "foothill", "run"]


def third_party_bug():
    x = torch.ones(4).npu()
    with torch.npu.Stream():
        x.mul_(2)
    return x.sum().item()


WRITING_LINE = inspect.getsourcelines(third_party_bug)[1] + 3


def test_the_readme_shows_the_examples_real_output(command):
    failed = command(*RUN, "--", sys.executable, "examples/race.py", cwd=ROOT, check=False)
    report = failed.stderr[failed.stderr.index("foothill.RaceError") :]
    assert report == (
        "foothill.RaceError: foothill: data race on npu:0, bytes 0..4096 of a block allocated at "
        "examples/race.py:9\n"
        "  write  aten::mul_  stream 1  examples/race.py:13\n"
        "  read   aten::sum   stream 0  examples/race.py:17\n"
        "Nothing orders them. Before the read, call <stream 0>.wait_stream(<stream 1>).\n"
    )
    assert report in (ROOT / "README.md").read_text()
    fixed = command(*RUN, "--", sys.executable, "examples/race.py", "--fixed", cwd=ROOT)
    assert fixed.stdout == "2048.0\n"


def test_lines_inside_pytorch_are_passed_over(side):
    model, x = torch.nn.Linear(2, 2).npu(), torch.ones(2).npu()
    with side:
        model(x)
    with pytest.raises(foothill.RaceError) as caught:
        torch.nn.init.zeros_(model.weight)
    assert str(caught.value).count(Path(__file__).name) == 3


def test_the_op_does_not_run_and_the_process_goes_on(side):
    x = torch.ones(4).npu()
    with side:
        x.mul_(2)
    with pytest.raises(RuntimeError, match="data race"):
        x.add_(1)
    assert x.add_(1).tolist() == [3] * 4


LOOP = """
    import warnings, torch
    warnings.simplefilter("always")
    x, side = torch.ones(4).npu(), torch.npu.Stream()
    for _ in range(3):
        with side:
            x.mul_(2)
        x.add_(1)
    host = x.to("cpu", non_blocking=True)
    print(host.tolist())
"""


def test_warn_reports_each_pair_of_lines_once_and_leaves_no_poison(python):
    result = python(LOOP, ["--races", "warn"])
    assert result.stdout == "[15.0, 15.0, 15.0, 15.0]\n"
    assert result.stderr.count("RaceWarning: foothill: data race") == 3


@pytest.mark.parametrize("mode", ["error", "warn"])
def test_the_report_lists_each_line_that_a_line_races_with(python, tmp_path, mode):
    source = """
        import torch
        x = torch.ones(3, 4).npu()
        with torch.npu.Stream():
            x[0].neg_()
            x[1].neg_()
        with torch.npu.Stream():
            x[2].abs_()
        x.sum()
    """
    python(source, ["--races", mode, "--report", tmp_path / "r.json"], check=False)
    races = json.loads((tmp_path / "r.json").read_text())["races"]
    assert [(race["line"], race["count"]) for race in races] == [(9, 1)] * 3
    assert {race["detail"].splitlines()[1][-1] for race in races} == {"5", "6", "8"}


def test_off_says_nothing(python):
    result = python(LOOP, ["--races", "off"])
    assert (result.stdout, result.stderr) == ("[15.0, 15.0, 15.0, 15.0]\n", "")


@pytest.mark.parametrize(
    "rule",
    [
        {"op": "aten::mul_"},
        {"op": "sum"},
        {"at": "races"},
        {"at": Path(__file__)},
        {"at": f"races/test_race_reports.py:{WRITING_LINE}", "op": "mul_"},
    ],
)
def test_allow_silences_a_matching_finding_while_it_lasts(rule):
    with foothill.allow(**rule):
        assert third_party_bug() == 8
    with pytest.raises(foothill.RaceError):
        third_party_bug()


@pytest.mark.parametrize(
    "rule",
    [
        {"op": "mul"},
        {"at": "race_reports.py"},
        {"at": "test_race_reports.py:1"},
        {"at": f"test_race_reports.py:{WRITING_LINE}", "op": "sum"},
    ],
)
def test_allow_silences_nothing_else(rule):
    with foothill.allow(**rule), pytest.raises(foothill.RaceError):
        third_party_bug()


def test_an_allowed_finding_does_not_hide_another_in_the_same_op(side):
    x = torch.ones(4).npu()
    with side:
        x[:2].mul_(2)
        x[2:].neg_()
    with foothill.allow(op="mul_"), pytest.raises(foothill.RaceError, match="neg_"):
        x.sum()


def test_an_allowed_download_is_not_watched():
    with foothill.allow(op="copy_", at=__file__):
        assert torch.ones(1, device="npu").to("cpu", non_blocking=True).item() == 1


@pytest.mark.parametrize("rule", [{}, {"at": ""}, {"at": ":12"}, {"op": " "}])
def test_allow_refuses_to_silence_everything(rule):
    with pytest.raises(ValueError, match="needs an op, a place or both"):
        foothill.allow(**rule)


@pytest.mark.parametrize(
    "allowed", [pytest.param(True, marks=pytest.mark.foothill_allow(op="mul_")), False]
)
def test_the_marker_lasts_for_its_test(allowed):
    with contextlib.nullcontext() if allowed else pytest.raises(foothill.RaceError):
        assert third_party_bug() == 8
