"""The installed Foothill beside a torch that it was not built for."""

import sys

import pytest
import torch

from foothill._base import torch_build

BUILT_FOR = torch.__version__.partition("+")[0]
ANOTHER = "import torch; torch.__version__ = '2.6.0+cpu'"


@pytest.fixture
def bare_torch(tmp_path):
    """The variables under which `torch` has a version, and no libraries."""

    def variables(version):
        (tmp_path / "torch.py").write_text(f"__version__ = {version!r}")
        return {"PYTHONPATH": str(tmp_path)}

    return variables


def test_start_up_names_both_versions_and_the_command(python):
    source = f"{ANOTHER}; import foothill; foothill.enable()"
    error = python(source, options=None, check=False).stderr
    assert f"built for torch {BUILT_FOR}, but torch 2.6.0+cpu is installed" in error
    assert error.endswith(f"run:\n    {torch_build.reinstall_command()}\n")


@pytest.mark.parametrize("entry", ["from foothill import _C", "import foothill.distributed"])
def test_no_other_way_in_loads_the_core(python, entry):
    source = f"""
        import sys; {ANOTHER}
        try:
            {entry}
        finally:
            print("foothill._C" in sys.modules)
    """
    result = python(source, options=None, check=False)
    assert result.stdout == "False\n"
    assert "but torch 2.6.0+cpu is installed" in result.stderr


def test_another_build_of_the_same_version_gets_the_command_too(python, bare_torch):
    source = "from foothill import _C"
    error = python(source, options=None, env=bare_torch(BUILT_FOR), check=False).stderr
    assert f"built for another build of torch {BUILT_FOR}" in error
    assert torch_build.reinstall_command() in error


def test_nothing_is_said_until_the_device_is_asked_for(command, bare_torch):
    source = "import torch, foothill._startup.autoload as entry; entry.autoload()"
    assert command(sys.executable, "-c", source, env=bare_torch("2.6.0")).stderr == ""


def test_a_torch_newer_than_was_tested_is_tried_with_one_warning(python):
    source = """
        import warnings, foothill, torch
        from foothill._base import torch_build
        torch_build.NEWEST_TESTED = (2, 6)
        warnings.simplefilter("always")
        foothill.enable()
        print(torch.ones(2).npu().sum().item())
    """
    result = python(source, options=None)
    assert result.stdout == "2.0\n"
    assert result.stderr.count("is newer than 2.6") == 1
