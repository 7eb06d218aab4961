"""Every change to PyTorch is in the registry, and `foothill info --patches` lists the registry."""

import json
import re
import sys
from pathlib import Path

import pytest

import foothill
from foothill._cli import patch_list

PATCHES = patch_list.every_patch()
# tests/kernels holds Triton's patches to the registry, and tests/dry tries those of other packages.
OF_OTHERS = ("triton.", "numpy.", "safetensors.")
OF_PYTORCH = [patch for patch in PATCHES if not patch.targets[0].startswith(OF_OTHERS)]


@pytest.fixture(scope="module")
def observed(command, tmp_path_factory):
    disabled = tmp_path_factory.mktemp("patches") / "disabled.json"
    disabled.write_text("{}")
    modules = dict.fromkeys(patch.after for patch in OF_PYTORCH if patch.after)
    modules |= dict.fromkeys(
        ["torch._inductor.codegen.cpp", "torch._inductor.codegen.cpu_device_op_overrides"]
    )
    modules["torch._inductor.fx_passes.reinplace"] = None
    oracle = Path(__file__).with_name("patch_oracle.py")
    result = command(sys.executable, oracle, *modules, env={"DISABLED_TESTS_FILE": str(disabled)})
    return json.loads(result.stdout)


@pytest.mark.parametrize("occasion", ["activation", "alias", "testing", "compiling", "dry"])
def test_nothing_is_patched_outside_the_registry(observed, occasion):
    assert observed[occasion]["undeclared"] == []


def test_a_patch_outside_the_registry_is_noticed(observed):
    names = {name.rpartition(".")[2] for name in observed["secret"]["undeclared"]}
    assert names == {"forward", "secret", "_global_forward_hooks", "_package_registry", "mish"}


def test_every_patch_changes_what_it_declares(observed):
    seen = {name for occasion in observed.values() for name in occasion["patches"]}
    assert {patch.function.__name__ for patch in OF_PYTORCH} - seen == set()


def test_only_the_registry_waits_for_imports():
    """The comparison sees only the modules that a declared patch waits for."""
    sources = Path(foothill.__file__).parent.rglob("*.py")
    users = {path.name for path in sources if "after_import(" in path.read_text()}
    assert users == {"import_hooks.py", "patches.py"}


def test_the_command_lists_every_patch_without_the_device(command):
    output = command(sys.executable, "-m", "foothill", "info", "--patches").stdout
    text = " ".join(output.split())
    for patch in PATCHES:
        assert patch.reason and patch.reason in text
        assert f"When {patch.when}:" in text
        assert ", ".join(patch.targets) in text
    package = Path(foothill.__file__).parent
    declaring = {
        ".".join(["foothill", *path.relative_to(package).with_suffix("").parts])
        for path in package.rglob("*.py")
        if re.search(r"^\w+ = patches\.Group\(", path.read_text(), re.MULTILINE)
    }
    assert set(re.findall(r"By (foothill[\w.]*\w)", text)) == declaring
