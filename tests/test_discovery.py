"""Counting cards, on the emulator and through the double of Huawei's libraries."""

import json
import os
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch_npu

FAKE_CANN = Path(__file__).parents[1] / "build" / "dev" / "tests" / "cpp" / "cann"

# The value, the count on a machine with eight cards, and the cause that the warning names.
VISIBILITY = [
    (None, 8, None),
    ("", 0, None),
    ("-1", 0, None),
    ("3", 1, None),
    ("0,1,", 2, None),
    ("01,02", 2, None),
    ("abc", 0, "neither a digit nor a comma"),
    (" 0", 0, "neither a digit nor a comma"),
    ("²", 0, "neither a digit nor a comma"),
    ("0, 1", 1, "neither a digit nor a comma"),
    ("0,-1", 1, "neither a digit nor a comma"),
    ("1.5", 1, "neither a digit nor a comma"),
    ("0,1x,2", 2, "neither a digit nor a comma"),
    (",0", 0, "empty field"),
    ("0,,1", 1, "empty field"),
    ("0,0", 0, "strictly ascending"),
    ("1,0", 0, "strictly ascending"),
    ("9,0", 0, "this machine has 8 cards"),
    ("0,9,1", 1, "this machine has 8 cards"),
    ("0,1,9", 2, "this machine has 8 cards"),
]


@pytest.fixture
def on_cann(python, tmp_path):
    """Runs source over the double. Its `calls()` gives the calls made since it last asked."""

    def run(source, **settings):
        env = {"LD_LIBRARY_PATH": str(FAKE_CANN), "FAKE_CALLS": str(tmp_path / "calls")}
        prologue = """
            import os, pathlib, warnings, pytest, torch, torch_npu
            def calls():
                log = pathlib.Path(os.environ["FAKE_CALLS"])
                made = log.read_text().split() if log.exists() else []
                log.write_text("")
                names = {"drvGetDevNum": "hal", "aclrtGetDeviceCount": "runtime"}
                return [names[function] for function in made]
        """
        return python(prologue + source, ["--driver", "cann"], env=env | settings)

    return run


@pytest.mark.parametrize(
    ("driver", "question"),
    [
        ("emulator", "torch.npu.device_count"),
        ("emulator", "torch_npu._C._npu_getDeviceCount"),
        ("cann", "torch.npu.device_count"),
    ],
)
def test_the_visibility_table(python, driver, question):
    source = f"""
        import json, os, warnings, torch, torch_npu
        for value in {[value for value, _, _ in VISIBILITY]!r}:
            if os.fork() == 0:  # The runtime keeps its first answer.
                if value is not None:
                    os.environ["ASCEND_RT_VISIBLE_DEVICES"] = value
                with warnings.catch_warnings(record=True) as caught:
                    count = [{question}(), {question}()]
                print(json.dumps([count, [str(w.message) for w in caught]]), flush=True)
                os._exit(0)
            os.wait()
    """
    env = {"LD_LIBRARY_PATH": str(FAKE_CANN), "FAKE_CARDS": "8"}
    lines = python(source, ["--devices", "8", "--driver", driver], env=env).stdout.splitlines()
    for (value, count, cause), line in zip(VISIBILITY, lines, strict=True):
        counts, warnings = json.loads(line)
        assert counts == [count, count], value
        assert [cause in warning for warning in warnings] == ([True] if cause else []), value


def test_the_default_path_asks_the_runtime_and_keeps_its_first_card(on_cann):
    on_cann("""
            assert calls() == []
            assert not torch.npu.is_available() and not torch.npu.is_available()
            assert calls() == ["runtime", "runtime"]
            os.environ["FAKE_CARDS"] = "2"
            for setting in ["0", "true", " 1", ""]:
                os.environ["PYTORCH_HAL_BASED_NPU_CHECK"] = setting
                assert torch.npu.is_available()
            assert calls() == ["runtime"]
            assert not torch.npu.is_initialized()
    """)


def test_the_hal_path_falls_back_on_failure_but_not_on_zero(on_cann):
    source = """
            assert torch.npu.is_available() and torch.npu.device_count() == 2
            assert calls() == ["hal", "hal"]

            os.environ["FAKE_HAL_CARDS"] = "0"
            assert not torch.npu.is_available()
            assert calls() == ["hal"]

            os.environ["ASCEND_RT_VISIBLE_DEVICES"] = ""
            assert not torch.npu.is_available()
            assert calls() == []
            del os.environ["ASCEND_RT_VISIBLE_DEVICES"]

            os.environ["FAKE_HAL_STATUS"] = "46"
            with pytest.warns(UserWarning, match="drvGetDevNum failed, error code is 46"):
                assert torch.npu.is_available()
            assert calls() == ["hal", "runtime"]
    """
    on_cann(source, FAKE_CARDS="2", PYTORCH_HAL_BASED_NPU_CHECK="1")


@pytest.mark.parametrize("hal", ["absent", "without its symbol"])
def test_a_missing_hal_falls_back_silently(on_cann, tmp_path, hal):
    (tmp_path / "libascendcl.so").symlink_to(FAKE_CANN / "libascendcl.so")
    if hal != "absent":
        (tmp_path / "libascend_hal.so").symlink_to(FAKE_CANN / "libascendcl.so")
    source = """
            warnings.simplefilter("error")
            assert torch.npu.device_count() == 3 and calls() == ["runtime"]
    """
    on_cann(source, FAKE_CARDS="3", LD_LIBRARY_PATH=str(tmp_path))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"FAKE_RUNTIME_STATUS": "507899"}, "aclrtGetDeviceCount failed, error code is 507899"),
        ({"LD_LIBRARY_PATH": ""}, "cannot load libascendcl.so"),
    ],
)
def test_a_failing_runtime_gives_a_warning_and_no_cards(on_cann, settings, cause):
    source = f"""
            with pytest.warns(UserWarning, match={cause!r}):
                assert not torch.npu.is_available()
            with pytest.raises(RuntimeError, match={cause!r}):
                torch.ones(1, device="npu")
            torch.manual_seed(0)
            torch.ones(1, requires_grad=True).sum().backward()
    """
    on_cann(source, FAKE_CARDS="2", **settings)


@pytest.mark.parametrize("count", [0, 2])
@pytest.mark.parametrize("through_hal", [False, True])
def test_mocks_reach_the_path_that_is_chosen(count, through_hal):
    with (
        mock.patch.dict(os.environ, PYTORCH_HAL_BASED_NPU_CHECK=str(int(through_hal))),
        mock.patch("torch_npu.npu.device_count", return_value=count) as hal,
        mock.patch("torch_npu._C._npu_getDeviceCount", return_value=count) as runtime,
    ):
        assert torch_npu.npu.is_available() == torch.npu.is_available() == (count > 0)
    assert (hal.called, runtime.called) == (through_hal, not through_hal)


def test_a_fork_works_after_asking_and_not_after_using(python):
    source = """
        import os, torch
        def child_uses_the_device():
            if os.fork() == 0:
                try:
                    torch.manual_seed(1)
                    print(torch.npu.is_initialized(), end=" ")
                    print(torch.ones(2, device="npu").sum().item(), flush=True)
                except RuntimeError as error:
                    print(error, flush=True)
                os._exit(0)
            os.wait()

        torch.npu.is_available(), torch.npu.device_count(), torch.accelerator.is_available()
        torch.manual_seed(0), torch.npu.empty_cache(), torch.npu.memory_allocated()
        child_uses_the_device()
        torch.npu.get_device_name()
        child_uses_the_device()
    """
    assert python(source).stdout.splitlines() == [
        "False 2.0",
        "False Cannot re-initialize NPU in forked subprocess. To use NPU with multiprocessing, "
        "you must use the 'spawn' start method",
    ]


def test_the_count_follows_the_environment_until_the_device_is_used(python):
    source = """
        import os, pytest, torch
        assert torch.npu.device_count() == 4
        os.environ["ASCEND_RT_VISIBLE_DEVICES"] = "0,1,3,4"
        assert torch.npu.device_count() == 3
        torch.npu.set_device(2)
        with pytest.raises(RuntimeError, match="107001"):
            torch.npu.set_device(3)
        os.environ["ASCEND_RT_VISIBLE_DEVICES"] = "0"
        assert torch.npu.device_count() == 3
    """
    python(source, ["--devices", "4"])


def test_a_machine_without_cards_still_runs_on_the_cpu(python):
    source = """
        import pytest, torch
        assert not torch.npu.is_available() and not torch.accelerator.is_available()
        torch.manual_seed(0)
        model = torch.nn.Linear(2, 2)
        model(torch.ones(2)).sum().backward()
        torch.optim.Adam(model.parameters()).step()
        list(torch.utils.data.DataLoader(range(4), pin_memory=True))
        with pytest.raises(RuntimeError, match="no NPU is visible"):
            torch.ones(1).npu()
    """
    python(source, ["--devices", "0"])
