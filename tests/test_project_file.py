"""Options and allowances in `[tool.foothill]`, and `--allow`."""

import sys

import pytest

from foothill import OptionError
from foothill._base.options import OPTIONS, resolve, with_project_file

TABLE = """\
[tool.foothill]
chip = "910b3"
devices = 3
memory = "2 GB"
report = "out/é.json"
allow = ["offload.py:88", { op = "mul_", at = "deepspeed" }]
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for option in OPTIONS:
        monkeypatch.delenv(option.variable, raising=False)
    (tmp_path / "tests").mkdir()
    monkeypatch.chdir(tmp_path / "tests")
    return tmp_path / "pyproject.toml"


def options(**given):
    return resolve(with_project_file(given))


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_the_table_is_found_from_a_folder_below(project, encoding, newline):
    project.write_text(TABLE, encoding=encoding, newline=newline)
    (project.parent / "tests" / "pyproject.toml").write_text('dependencies = ["foothill"]')
    found = options()
    assert (found.chip, found.devices, found.memory) == ("Ascend910B3", 3, 2 << 30)
    assert found.report == str(project.parent / "out" / "é.json")
    assert found.allow == "offload.py:88;op=mul_,at=deepspeed"


def test_flags_beat_the_environment_which_beats_the_file(project, monkeypatch):
    project.write_text(TABLE, encoding="utf-8")
    monkeypatch.setenv("FOOTHILL_DEVICES", "4")
    monkeypatch.setenv("FOOTHILL_CHIP", "910b4")
    found = options(chip="910b1")
    assert (found.chip, found.devices, found.memory) == ("Ascend910B1", 4, 2 << 30)
    assert options(config="/dev/null").memory is None


def test_allowances_add_up(project, monkeypatch):
    project.write_text('tool.foothill.allow = "matmul"')
    monkeypatch.setenv("FOOTHILL_ALLOW", "matmul; a.py:3;")
    assert options(allow=["at=b.py"]).allow == "at=b.py;matmul;a.py:3"


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("[tool.foothill]\ndevice = 2", "utf-8", "there is no option 'device' in "),
        ("[tool.foothill]\ndevices = 99", "utf-8", "devices in .* must be a whole number"),
        ("[tool.foothill]\nallow = [{ file = 'a.py' }]", "utf-8", "allow in .* must be an op"),
        ("[tool.foothill]\nallow = [{}]", "utf-8", "allow in .* must be an op"),
        ("[tool.foothill]\nallow = true", "utf-8", "allow in .* must be an op"),
        ("[tool.foothill]\nchip = 910b3", "utf-8", "cannot read .*line 2"),
        ("[tool]\nfoothill = 1", "utf-8", "tool.foothill must be a table"),
        (TABLE, "utf-16", "must be TOML in UTF-8"),
    ],
)
def test_a_bad_table_is_an_error_that_names_the_file(project, text, encoding, message):
    project.write_text(text, encoding=encoding)
    with pytest.raises(OptionError, match=message) as caught:
        options()
    assert str(project) in str(caught.value)


def test_a_broken_file_without_the_table_is_left_alone(project):
    project.write_text("[project\n")
    assert options().config is None


@pytest.mark.parametrize("typed", ["op=", "op=a,op=b", "file=a.py", "/", "at=:3"])
def test_a_bad_allowance_is_refused(typed):
    with pytest.raises(OptionError, match="--allow must be an op, a place or both"):
        options(allow=typed)


def test_a_child_in_another_folder_has_the_files_options_and_allowances(project, command):
    project.write_text("[tool.foothill]\ndevices = 3\nallow = [{ op = 'mm', at = 'work.py:4' }]")
    (project.parent / "work.py").write_text(
        "import os; os.chdir('/'); import torch\n"
        "x = torch.eye(2, dtype=torch.float64).npu()\n"
        "print(torch.npu.device_count(), (x @ x).dtype)\n"
        "print(x.mm(x).dtype)\n"
        "x.mm(x)\n"
    )
    line = [sys.executable, "-m", "foothill", "run", "--allow", "matmul", "--", sys.executable]
    result = command(*line, "../work.py", check=False)
    assert result.stdout == "3 torch.float64\ntorch.float64\n"
    assert "line 5" in result.stderr and "the chip refuses this aten::mm" in result.stderr
