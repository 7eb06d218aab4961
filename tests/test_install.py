"""What users get: the package, built and installed outside the checkout."""

import shutil
import sys
import sysconfig
import tarfile
import zipfile
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[1]
TORCH = torch.__version__.partition("+")[0]
# As deep below the sources as the development build, and with a CMake that writes relative paths,
# so that ccache has every object already.
BUILD_HERE = ["--config-settings=build-dir=build/dev", "--config-settings=cmake.version=>=4"]
BUILD_HERE += ["--no-cache-dir"]
OFFLINE = ["--no-build-isolation", "--no-deps"]

LIBRARIES_CHOOSE_THE_DEVICE = """
import importlib.metadata, sys
import accelerate, diffusers.utils.torch_utils, transformers

assert importlib.metadata.distribution("torch_npu").locate_file("").is_relative_to(sys.prefix)
assert diffusers.utils.is_torch_npu_available()
print(diffusers.utils.torch_utils.get_device())
print(transformers.TrainingArguments("output").device.type)
print(accelerate.Accelerator().device.type)
"""


@pytest.fixture(scope="module")
def sdist(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    command(sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", folder, ROOT)
    return next(folder.iterdir())


@pytest.fixture(scope="module")
def wheel(sdist, command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "pip", "wheel", *BUILD_HERE, *OFFLINE]
    command(*build, "--wheel-dir", folder, sdist, timeout=900)
    return next(folder.glob("*.whl"))


def install_beside_this_torch(command, source, folder, *flags):
    """Returns a new environment with `source` in it, which borrows every other package."""
    venv = folder / "a venv"
    command(sys.executable, "-m", "venv", "--without-pip", venv)
    packages = next(venv.glob("lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip = [venv / "bin" / "python", "-m", "pip"]
    command(*pip, "install", *BUILD_HERE, *flags, source, timeout=900)
    assert not list(packages.glob("torch*"))
    return venv


def check_files(wheel):
    """The wheel has each file of the source package, byte for byte, and the compiled modules."""
    tree = {
        path.relative_to(ROOT / "src").as_posix(): path.read_bytes()
        for path in (ROOT / "src" / "foothill").rglob("*")
        if path.is_file() and {"__pycache__", ".pytest_cache"}.isdisjoint(path.parts)
    }
    compiled = {
        f"foothill/{name}{sysconfig.get_config_var('EXT_SUFFIX')}" for name in ("_C", "_machine")
    }
    metadata = f"foothill/site/torch_npu-{TORCH}+foothill.egg-info"
    generated = {"foothill/_build_info.py", f"{metadata}/PKG-INFO", f"{metadata}/top_level.txt"}
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if not name.startswith("foothill-")}
        assert names == {*tree, *compiled, *generated}
        assert [name for name in tree if archive.read(name) != tree[name]] == []


def check_demo(command, venv):
    folder = venv.parent
    shutil.copy(ROOT / "examples" / "train.py", folder)
    run = [venv / "bin" / "foothill", "run", "--"]
    python = venv / "bin" / "python"
    where = command(*run, python, "-c", "import torch_npu as n; print(n.__file__)", cwd=folder)
    assert where.stdout.startswith(str(venv))
    assert "910B2" in command(*run, "npu-smi", "info", cwd=folder).stdout
    assert "sample:" in command(*run, python, "train.py", "--steps", "2", cwd=folder).stdout


def check_libraries(command, venv):
    run = [venv / "bin" / "foothill", "run", "--", venv / "bin" / "python"]
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    chosen = command(*run, "-c", LIBRARIES_CHOOSE_THE_DEVICE, cwd=venv.parent, env=offline)
    assert chosen.stdout.split() == ["npu"] * 3


def test_the_wheel_is_whole_and_libraries_find_the_device(wheel, command, tmp_path):
    """One test, since each pytest-xdist worker that got a part would build a wheel of its own."""
    assert f"-0_torch{TORCH}-" in wheel.name
    check_files(wheel)
    venv = install_beside_this_torch(command, wheel, tmp_path, "--ignore-installed", *OFFLINE)
    check_demo(command, venv)
    check_libraries(command, venv)


@pytest.mark.slow
def test_from_a_git_repository(sdist, command, tmp_path):
    with tarfile.open(sdist) as archive:
        archive.extractall(tmp_path, filter="data")
    clone = tmp_path / sdist.name.removesuffix(".tar.gz")
    git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--message", "Everything"]):
        command(*git, *step)
    venv = install_beside_this_torch(command, f"git+{clone.as_uri()}", tmp_path)
    check_demo(command, venv)
    check_libraries(command, venv)


@pytest.mark.slow
def test_into_an_empty_environment(sdist, command, tmp_path):
    venv = tmp_path / "venv"
    command(sys.executable, "-m", "venv", venv)
    command(venv / "bin" / "pip", "install", *BUILD_HERE, sdist, "tqdm", timeout=3000)
    assert "torch==2.13.0" in command(venv / "bin" / "pip", "freeze").stdout
    check_demo(command, venv)
