"""`foothill info --api NAME`."""

import sys

import pytest

from foothill import ops
from foothill._base import vendor_names
from foothill._cli import main
from foothill._startup import activation


def rows(printed):
    return {line[:10].strip(): line[10:] for line in printed.splitlines()}


@pytest.fixture
def ask(capsys, monkeypatch):
    monkeypatch.setattr(activation, "enable", lambda **options: None)  # The device is on already.

    def run(name):
        code = main.main(["info", f"--api={name}"])
        printed = capsys.readouterr()
        return rows(printed.out) | {"code": code, "error": printed.err}

    return run


def test_from_a_shell_without_the_device(command, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.foothill]\nreport = 'kept.json'\n")
    (tmp_path / "kept.json").write_text("an earlier report")
    done = command(sys.executable, "-m", "foothill", "info", "--api", "npu_rms_norm", cwd=tmp_path)
    assert rows(done.stdout)["foothill"] == "implemented"
    assert (tmp_path / "kept.json").read_text() == "an earlier report"


@pytest.mark.parametrize(
    ("given", "name", "foothill", "vendor"),
    [
        ("npu_rms_norm", "torch_npu.npu_rms_norm", "implemented", "has it"),
        ("synchronize", "torch.npu.synchronize", "implemented", "has it"),
        ("torch.Tensor.npu", "Tensor.npu", "implemented", "has it"),
        ("npu.set_compile_mode", "torch.npu.set_compile_mode", "implemented", "has it"),
        ("torch_npu.npu.conv.allow_hf32", "torch.npu.conv.allow_hf32", "no effect. St", "has it"),
        ("stress_detect", "torch.npu.stress_detect", "missing", "has it"),
        ("torch_npu.jit.optimize", "torch_npu.jit.optimize", "missing", "has it"),
        ("os.system", "torch_npu.os.system", "missing", "has no such public name"),
        ("_C._made_up", "torch_npu._C._made_up", "missing", "not known"),
    ],
)
def test_answers(ask, given, name, foothill, vendor):
    answer = ask(given)
    assert (answer["name"], answer["code"]) == (name, int(foothill == "missing"))
    assert answer["foothill"].startswith(foothill) and answer["vendor"].startswith(vendor)


def test_a_misspelt_name_gets_the_right_one(ask):
    assert ask("torch_npu.npu_rmsnorm")["similar"].startswith("torch_npu.npu_rms_norm")


def test_asking_does_not_import_a_module_that_changes_the_process(ask):
    assert ask("torch_npu.contrib.transfer_to_npu")["code"] == 0
    assert "torch_npu.contrib.transfer_to_npu" not in sys.modules


@pytest.mark.parametrize("name", ["", "a b", "torch_npu..x", "npu_rms_norm()", "torch.cuda.init"])
def test_what_is_no_name_of_the_vendors_is_refused(ask, name):
    answer = ask(name)
    assert answer["code"] == 2 and "--api takes a name" in answer["error"]


def test_each_of_foothills_ops_is_the_vendors():
    assert [name for name in ops.__all__ if not vendor_names.vendor_has(f"torch_npu.{name}")] == []
