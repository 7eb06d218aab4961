"""The ways of getting the device, and of not getting it."""

import os
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

FOOTHILL = str(Path(sys.executable).with_name("foothill"))
COUNT = "import torch; print(torch.npu.device_count())"


def test_installing_changes_nothing(python):
    python(
        """
        import importlib.metadata, importlib.util, os, sys
        import foothill
        assert "torch" not in sys.modules and "foothill._machine" not in sys.modules
        import torch
        assert not hasattr(torch, "npu") and "foothill._C" not in sys.modules
        assert importlib.util.find_spec("torch_npu") is None
        assert not list(importlib.metadata.distributions(name="torch_npu"))

        # With a device registered, this would spoil backward in a forked child.
        torch.ones(1, requires_grad=True).sum().backward()
        if os.fork() == 0:
            torch.ones(1, requires_grad=True).sum().backward()
            os._exit(0)
        assert os.wait()[1] == 0
        """,
        options=None,
    )


@pytest.mark.parametrize("first", ["torch", "torch_npu", "foothill.npu", "torch_npu.npu.amp"])
def test_any_import_may_come_first(python, first):
    python(f"""
        import {first}
        import importlib.metadata, sys, torch, torch_npu, foothill.npu
        assert torch.npu is torch_npu.npu is foothill.npu
        assert sys.modules["torch.npu.amp"] is torch_npu.npu.amp
        stand_in = torch.__version__.partition("+")[0] + "+foothill"
        assert importlib.metadata.version("torch_npu") == torch_npu.__version__ == stand_in
        assert torch.ones(2).npu().sum().item() == 2
    """)


def test_without_autoload_importing_torch_npu_brings_the_device(python):
    source = "import torch; assert not hasattr(torch, 'npu'); import torch_npu; torch.ones(1).npu()"
    python(source, env={"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"})


def test_the_device_survives_an_overwritten_pythonpath(command):
    run = [FOOTHILL, "run", "--devices", "3", "--", "env", "PYTHONPATH=/nowhere"]
    assert command(*run, sys.executable, "-c", f"{COUNT}; import torch_npu").stdout == "3\n"


def test_it_wins_over_the_vendors_package_beside_it(python, tmp_path):
    (tmp_path / "torch_npu").mkdir()
    (tmp_path / "torch_npu" / "__init__.py").write_text("raise OSError('no libascendcl.so')")
    metadata = tmp_path / "torch_npu-2.13.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: torch_npu\nVersion: 2.13.0\n")
    (metadata / "entry_points.txt").write_text("[torch.backends]\ntorch_npu = torch_npu:_autoload")
    assert python(COUNT, env={"PYTHONPATH": str(tmp_path)}).stdout == "1\n"


def test_a_python_without_foothill_says_so(command):
    run = [FOOTHILL, "run", "--", sys.executable, "-S", "-c", "import torch_npu"]
    assert "Foothill is not installed for" in command(*run, check=False).stderr


def test_run_passes_on_arguments_and_the_exit_code(command):
    script = 'printf "%s|" "$@"; exit 7'
    result = command(FOOTHILL, "run", "sh", "-c", script, "sh", "--chip", "a b", "--", check=False)
    assert (result.returncode, result.stdout) == (7, "--chip|a b|--|")


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGINT, signal.SIGPIPE])
def test_run_passes_on_signals(plain_environment, sent):
    run = [FOOTHILL, "run", "--", "sh", "-c", "echo ready; exec sleep 60"]
    with subprocess.Popen(
        run,
        stdout=subprocess.PIPE,
        env=plain_environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        process.send_signal(sent)
        assert process.wait() == -sent


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--"], 2, "nothing to run"),
        (["--", "no-such-program"], 127, "cannot run 'no-such-program'"),
        (["--", __file__], 126, f"Try: foothill run -- python {__file__}"),
        (["--devices", "many", "--", "true"], 2, "--devices must be a whole number from 0 to 16"),
    ],
)
def test_run_explains_what_it_cannot_do(command, arguments, code, message):
    result = command(FOOTHILL, "run", *arguments, check=False)
    assert result.returncode == code
    assert message in result.stderr


def test_env_prints_what_a_shell_can_evaluate(command):
    awkward = "/it's a $(folder)"
    script = 'eval "$("$0" env --devices 5)" && echo "$PYTHONPATH" && "$1" -c "$2"'
    result = command(
        "sh", "-c", script, FOOTHILL, sys.executable, COUNT, env={"PYTHONPATH": awkward}
    )
    assert result.stdout.endswith(f"site{os.pathsep}{awkward}\n5\n")


def test_info_describes_the_machine(command):
    report = command(FOOTHILL, "info", "--devices", "2", "--chip", "910b4").stdout
    assert f"foothill  {version('foothill')}" in report
    assert "npu:1     Ascend910B4, 29.50 GiB" in report


def test_info_names_the_problem(command):
    hidden = {"ASCEND_RT_VISIBLE_DEVICES": "1,0"}
    result = command(FOOTHILL, "info", "--devices", "2", env=hidden, check=False)
    assert result.returncode == 1
    assert "strictly ascending" in result.stdout


def test_npu_smi_lists_the_cards(command):
    run = [FOOTHILL, "run", "--devices", "4", "--chip", "910B3", "--memory", "2g", "--", "npu-smi"]
    table = command(*run, "info").stdout
    assert table.count("910B3") == table.count("/ 2048") == 4
    assert command(*run, "info", "-l").stdout.split()[:4] == ["Total", "Count", ":", "4"]
    assert "implements only" in command(*run, "set", check=False).stderr


@pytest.mark.parametrize("before", ["", "import torch"])
def test_enable_serves_this_process_and_its_children(python, before):
    source = f"""
        {before}
        import subprocess, sys, foothill
        foothill.enable(devices=2)
        {COUNT}
        foothill.enable(devices=3, memory="1 GiB")
        import torch_npu
        print(torch.npu.mem_get_info(2)[1], flush=True)
        subprocess.run([sys.executable, "-c", {COUNT!r}], check=True)
        foothill.enable(devices=3)
        try:
            foothill.enable(devices=4)
        except foothill.OptionError as error:
            print(error)
    """
    output = python(source, options=None).stdout
    assert output.startswith(f"2\n{2**30}\n3\n--devices cannot change from 3 to 4")


@pytest.mark.parametrize(
    ("before", "message"),
    [
        ("torch.ones(1, requires_grad=True).sum().backward()", "after a backward pass"),
        ("torch.utils.rename_privateuse1_backend('other')", "'other' is already registered"),
    ],
)
def test_enable_refuses_when_it_is_too_late(python, before, message):
    source = f"import torch, foothill; {before}; foothill.enable()"
    assert message in python(source, options=None, check=False).stderr


def test_enable_warns_that_transformers_may_have_looked_already(python):
    source = "import torch, transformers, foothill; foothill.enable()"
    assert "transformers may already have decided" in python(source, options=None).stderr


def test_the_pytest_flag_acts_before_conftest_files(command, tmp_path):
    (tmp_path / "conftest.py").write_text("import torch_npu")
    (tmp_path / "test_it.py").write_text(
        "import torch\ndef test(): assert torch.ones(1).npu().is_npu"
    )
    run = [sys.executable, "-m", "pytest"]
    assert "1 passed" in command(*run, "--foothill", cwd=tmp_path).stdout
    assert "No module named 'torch_npu'" in command(*run, cwd=tmp_path, check=False).stderr
