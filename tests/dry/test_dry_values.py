"""What a dry run computes and what it does not. The checks themselves are in dry_checks.py."""

import json

import pytest
import torch
from dry_checks import CHECKS
from safetensors.torch import save_file


@pytest.fixture(scope="module")
def outcome(script, tmp_path_factory):
    folder, reports = tmp_path_factory.mktemp("checkpoint"), tmp_path_factory.mktemp("report")
    state = {"weight": torch.ones(4096, 4096), "bias": torch.full([4096], 7.0)}
    torch.save(state, folder / "pytorch_model.bin")
    save_file(state, folder / "model.safetensors")
    options = ["--dry", "--devices", "2", "--report", reports / "report.json"]
    result = script(options, "dry_checks.py", folder)
    for file in folder.iterdir():
        file.unlink()
    return json.loads(result.stdout), json.loads((reports / "report.json").read_text())


@pytest.mark.parametrize("name", CHECKS)
def test_in_a_dry_run(outcome, name):
    failures, _ = outcome
    assert name not in failures, failures[name]


def test_the_report_lists_the_lines_that_used_stand_ins(outcome):
    _, report = outcome
    found = {
        (each["source"], each["detail"].partition(" ")[2][:9]) for each in report["uncomputed"]
    }
    assert ("assert 0 <= x.argmax() < x.numel()", "host read") in found
    assert any("bincount" in source and kind == "shape fol" for source, kind in found)
    assert ("torch.save(large(), path)", "was saved") in found
    # These lines read true values.
    assert not [source for source, _ in found if "ids.npu()" in source or "[mask]" in source]


@pytest.mark.slow
def test_compiled_code_is_left_out_too(python):
    source = """
        import torch
        from foothill import _C
        from pathlib import Path

        def peak():
            return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024

        step = torch.compile(lambda x, n: ((x @ x).sin().sum(), n.cos() + 1), dynamic=False)
        x = torch.ones(32768, 32768, device="npu", requires_grad=True)
        total, small = step(x, torch.zeros(3, device="npu"))
        total.backward()
        assert _C.is_stand_in(total) and total.isfinite() and x.grad.shape == x.shape
        assert _C.take_counts()[0] == 3 * 2 * 32768**3 and peak() < 2 << 30
        assert torch.compile(lambda n: n.cos() + 1)(small.zero_()).tolist() == [2, 2, 2]
    """
    python(source, ["--dry"])


@pytest.mark.slow
@pytest.mark.parametrize("limits", ["error", "off"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_every_op_gives_the_shapes_strides_and_dtypes_that_it_computes(script, limits, dtype):
    result = script(["--dry", "--limits", limits], "op_sweep.py", dtype, 12, timeout=3000)
    sweep = json.loads(result.stdout)
    assert sweep["compared"] > 450 and sweep["different"] == {}
