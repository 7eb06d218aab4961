import sys

import coverage_page
import pytest
import torch

from foothill import ops


def test_the_page_is_current(command, tmp_path):
    fresh = tmp_path / "coverage.md"
    run = [sys.executable, "-m", "foothill", "run", "--", sys.executable]
    command(*run, coverage_page.__file__, fresh)
    assert coverage_page.PAGE.read_text() == fresh.read_text(), "run `make coverage-page`"


def test_every_fused_op_has_both_spellings():
    assert [name for name in ops.__all__ if not hasattr(torch.ops.npu, name)] == ["Format"]


@pytest.mark.parametrize(
    ("name", "no_effect", "state"),
    [
        ("torch.npu.mstx.range_start", "", "Implemented"),
        ("torch_npu.profiler.profiler.analyse", "", "Implemented"),
        ("Tensor.is_npu", "", "Implemented"),
        ("torch.npu.config.allow_internal_format", "a reason", "No effect"),
        ("torch.npu.stress_detect", "a reason", "Missing"),
        ("torch.npu.config.no_such_setting", "", "Missing"),
        ("torch_npu.profiler.profile.export_memory_timeline", "", "Missing"),
        ("torch_npu.jit.optimize", "", "Missing"),
    ],
)
def test_a_state_comes_from_the_running_package(name, no_effect, state):
    assert coverage_page.state_of({"name": name, "no_effect": no_effect}) == state
