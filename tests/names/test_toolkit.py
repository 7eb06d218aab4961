"""What CANN's set-up provides on a real machine: variables, a version, and libraries to link."""

import ctypes
import os
import unittest
from pathlib import Path

import pytest
import torch
import torch_npu
from torch_npu.testing.common_utils import SkipIfNotGteCANNVersion
from torch_npu.utils import collect_env, get_cann_version

from foothill._startup import activation

VARIABLES = ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "ASCEND_AICPU_PATH", "ASCEND_OPP_PATH")


def toolkit_variables(**options):
    given = activation.environment(options)
    return {name: given.get(name, os.environ.get(name)) for name in VARIABLES}


@pytest.fixture
def real_toolkit(tmp_path, monkeypatch):
    (tmp_path / "aarch64-linux").mkdir()
    (tmp_path / "aarch64-linux" / "ascend_toolkit_install.info").write_text("version=8.2.RC1\r\n")
    for name in VARIABLES:
        monkeypatch.delenv(name)
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    return tmp_path


def test_every_way_to_ask_names_one_release():
    assert all(Path(os.environ[name]).is_dir() for name in VARIABLES)
    files = [*Path(os.environ["ASCEND_HOME_PATH"]).rglob("*.info")]
    assert len(files) == 3 and all("ersion=9.1.0\n" in file.read_text() for file in files)
    answers = get_cann_version(), get_cann_version("HCCL"), collect_env.get_cann_version()
    assert {*answers, torch.npu.utils.get_cann_version(), torch.version.cann} == {"9.1.0"}
    assert get_cann_version("DRIVER") == get_cann_version("unknown") == ""
    assert torch_npu.version.__version__ == torch_npu.__version__


def test_a_real_toolkit_stays(real_toolkit):
    assert toolkit_variables() == dict.fromkeys(VARIABLES) | {VARIABLES[0]: str(real_toolkit)}
    assert (collect_env.get_cann_version(), get_cann_version()) == ("8.2.RC1", "9.1.0")


def test_real_cards_never_get_the_stand_in():
    assert toolkit_variables(driver="cann") == dict.fromkeys(VARIABLES, "")
    assert "LD_LIBRARY_PATH" not in activation.environment({})


def test_beside_real_cards_the_version_is_the_toolkits(real_toolkit, monkeypatch):
    monkeypatch.setenv("FOOTHILL_DRIVER", "cann")
    is_at_least = torch.npu.utils._is_gte_cann_version
    assert get_cann_version() == "8.2.RC1"
    assert all(map(is_at_least, ["8.1.RC1", "8.2.T3", "8.2.RC1.alpha002", "8.2.RC1"]))
    assert not any(map(is_at_least, ["8.2.RC2", "8.2.0", "8.5.0.alpha001", "10.0.0", "latest"]))
    with pytest.raises(RuntimeError, match=r'less than "8\.1\.RC1"'):
        is_at_least("8.0.0")


def test_a_test_is_skipped_only_for_a_later_release():
    for version in ("8.3.RC1", "9.0.0", "9.1.0-beta.1", "9.1.0"):
        assert SkipIfNotGteCANNVersion(version)(lambda self: "ran")(None) == "ran"
    with pytest.raises(unittest.SkipTest, match=r"9\.2\.0 or later, and this is 9\.1\.0"):
        SkipIfNotGteCANNVersion("9.2.0")(lambda self: "ran")(None)


def test_an_extension_links_and_a_call_into_cann_fails_by_name(command, tmp_path):
    def load(name, source):
        folders = (
            Path(os.environ["ASCEND_HOME_PATH"], "lib64"),
            Path(torch_npu.__file__).with_name("lib"),
        )
        flags = [*(f"-L{folder}" for folder in folders), "-lascendcl", "-lhccl", "-ltorch_npu"]
        command("cc", "-shared", "-fPIC", "-o", tmp_path / name, "-xc", "-", *flags, input=source)
        return ctypes.CDLL(tmp_path / name)

    assert load("host.so", "int answer(void) { return 42; }").answer() == 42
    with pytest.raises(OSError, match="undefined symbol: aclrtSetDevice"):
        load("card.so", "int aclrtSetDevice(int); int start(void) { return aclrtSetDevice(0); }")
