"""Whole processes: the demo, `foothill info`, start-up and exit."""

import re
import shutil
import sys

import pytest
from cann_support import DOUBLE, LIBRARIES, ROOT

from foothill import OptionError
from foothill._base.options import resolve

FOOTHILL = [sys.executable, "-m", "foothill"]


def test_the_demo_trains_as_on_the_emulator(python):
    # The script is run as it is. Its progress bar is told every loss.
    source = f"""
        import runpy, sys, tqdm
        tqdm.tqdm.set_postfix = lambda self, loss, refresh: print("step", loss)
        sys.argv = ["train.py", "--steps", "10"]
        runpy.run_path({str(ROOT / "examples" / "train.py")!r}, run_name="__main__")
    """
    runs = {name: python(source, ["--driver", name], env=DOUBLE) for name in ("emulator", "cann")}
    expected, losses = (
        [float(loss) for loss in re.findall(r"^step (.*)", run.stdout, re.MULTILINE)]
        for run in runs.values()
    )
    assert len(losses) == 10 and losses[-1] < losses[0] - 1
    assert losses == pytest.approx(expected, abs=0.005)
    staged = set(re.findall(r"CAUTION: The operator 'aten::(\w+)", runs["cann"].stderr))
    assert "nll_loss_forward" in staged
    assert not staged & {"addmm", "mm", "native_layer_norm", "index_select", "add", "copy_"}


def test_exit_with_live_work_reports_a_fault_and_gives_the_card_up(python, tmp_path):
    source = """
        import atexit, torch
        atexit.register(lambda: print((x + 1).tolist()))
        x = torch.ones(1, 1, device="npu:1")
        index = torch.tensor([9], device="npu:1")
        with torch.npu.stream(torch.npu.Stream(1)):
            rows, event = x.index_select(0, index), torch.npu.current_stream(1).record_event()
    """
    log = tmp_path / "calls"
    result = python(source, ["--driver", "cann"], env=DOUBLE | {"FAKE_CALLS": str(log)})
    last_calls = ["aclrtDestroyStream", "aclrtResetDevice", "aclrtResetDevice", "aclFinalize"]
    assert log.read_text().split()[-4:] == last_calls
    assert result.stdout == "[[2.0]]\n"
    assert re.search("giving up the cards: .*aclrtSynchronizeDevice .* 507035", result.stderr)


def test_info_tries_each_card_and_names_the_libraries(command):
    settings = {"FAKE_CHIP": "Ascend910B4-1", "FAKE_MEMORY_MIB": "2048"}
    report = command(*FOOTHILL, "info", "--driver", "cann", env=DOUBLE | settings).stdout
    assert "driver    cann, which has never run on hardware" in report
    assert "checks    races off, limits off" in report
    assert "npu:1     Ascend910B4-1, 2.00 GiB" in report
    for name in ("ascendcl", "nnopbase", "opapi"):
        assert f"library   {LIBRARIES.resolve()}/lib{name}.so" in report


def test_info_names_a_missing_symbol_and_where_it_was_looked_for(command, tmp_path):
    for name in ("libascendcl.so", "libnnopbase.so"):
        (tmp_path / name).symlink_to(LIBRARIES / name)
    shutil.copy(LIBRARIES / "libascend_hal.so", tmp_path / "libopapi_math.so")
    env = DOUBLE | {"LD_LIBRARY_PATH": str(tmp_path)}
    result = command(*FOOTHILL, "info", "--driver", "cann", env=env, check=False)
    assert result.returncode == 1
    missing = f"symbol aclnnInplaceFillScalarGetWorkspaceSize in {tmp_path}/libopapi_math.so"
    assert f"problem   cannot find the {missing}" in result.stdout


def test_info_names_a_missing_library_and_where_it_was_looked_for(command, tmp_path):
    env = {"LD_LIBRARY_PATH": str(tmp_path)}
    result = command(*FOOTHILL, "info", "--driver", "cann", env=env, check=False)
    assert result.returncode == 1
    assert f"cannot load libascendcl.so from LD_LIBRARY_PATH ({tmp_path})" in result.stdout


@pytest.mark.parametrize("check", ["races", "limits"])
def test_the_checks_need_the_emulator(check, monkeypatch):
    monkeypatch.delenv("FOOTHILL_LIMITS")
    assert getattr(resolve({"driver": "cann"}), check) == "off"
    with pytest.raises(OptionError, match=f"--{check} is warn, but that check needs the emulator"):
        resolve({"driver": "cann", check: "warn"})


@pytest.mark.parametrize("has_uuid, byte", [("1", "a2"), ("0", "00")])
def test_the_uuid_and_peer_access_are_the_cards_own(python, has_uuid, byte):
    source = """
        import torch
        print(torch.npu.get_device_properties(2).uuid.hex)
        print([torch.npu.can_device_access_peer(0, peer) for peer in range(3)])
    """
    env = DOUBLE | {"FAKE_CARDS": "3", "FAKE_UUID": has_uuid}
    output = python(source, ["--driver", "cann"], env=env).stdout
    assert output == f"{byte * 16}\n[False, True, False]\n"
