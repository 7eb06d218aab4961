"""The project's comparison with the CPU, which is `foothill suite check` with no folder."""

import pytest
from suite_support import Run

from foothill._compat import versions

MOST_SKIPPED = 94
# The PyTorch that brought traced streams also has more entries than those before it.
FEWEST_PASSED = 1475 if versions.has("traced_streams") else 1456
WRONG_KERNEL = """
import torch

library = torch.library.Library("aten", "IMPL")
library.impl("erf", lambda x: x.cpu().erf().nextafter(torch.ones(())).to(x.device), "PrivateUse1")
"""


def assert_nothing_unexpected(run):
    summary = run.summary
    assert summary["overall_status"] == "PASSED"
    assert summary["passed_on_rerun"] == []
    # Cases that skip, or that stay on the host, would pass for a comparison.
    assert summary["totals"]["passed"] >= FEWEST_PASSED
    assert summary["totals"]["skipped"] <= MOST_SKIPPED
    assert len(summary["passed_without_device"]) <= 4


def test_a_few_samples_of_every_entry(suite, tmp_path):
    suite("check", "--max-workers=1", "--report-dir", tmp_path, timeout=1800)
    assert_nothing_unexpected(Run(tmp_path))


@pytest.mark.slow
def test_a_sample_of_the_entries(suite, tmp_path):
    """For the short selection of `make test-versions`. `make test` has every entry."""
    flags = ("--case=*[s*", "--case=*[nn.L*", "--case=*[AdamW-*", "--max-workers=1")
    suite("check", *flags, "--report-dir", tmp_path, timeout=1800)
    summary = Run(tmp_path).summary
    assert summary["overall_status"] == "PASSED"
    assert summary["totals"]["passed"] >= 100


@pytest.mark.slow
def test_every_sample_in_every_dtype(suite, tmp_path):
    suite("check", "--slow", "--report-dir", tmp_path, timeout=4 * 3600)
    assert_nothing_unexpected(Run(tmp_path))


def test_one_wrong_bit_is_caught(suite, tmp_path):
    (tmp_path / "wrong_kernel.py").write_text(WRONG_KERNEL)
    flags = ("--test-files=test_ops", "--case=*cpu[erf]", "--case=*cpu[exp]", "--max-workers=1")
    variables = {"PYTEST_PLUGINS": "wrong_kernel", "PYTHONPATH": str(tmp_path)}
    suite("check", *flags, code=1, env=variables, cwd=tmp_path)
    run = Run(tmp_path / "test-reports")
    assert [case["status"] for case in run.cases] == ["failed", "passed"]
    assert run["[erf]"]["message"].startswith("AssertionError: functional")
