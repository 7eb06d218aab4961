"""The package, built and installed outside the checkout, runs the demo."""

import shutil
import sys
import sysconfig
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# As deep below the sources as the development build, so that ccache has every object already.
BUILD_HERE = ["--no-build-isolation", "--no-deps", "--config-settings=build-dir=build/dev"]


@pytest.fixture(scope="module")
def sdist(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    command(sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", folder, ROOT)
    return next(folder.iterdir())


def package(kind, sdist, command, pip, folder):
    """What to hand to `pip install`."""
    if kind == "sdist":
        return sdist
    if kind == "wheel":
        command(*pip, "wheel", *BUILD_HERE, "--wheel-dir", folder, sdist, timeout=900)
        return next(folder.glob("*.whl"))
    with tarfile.open(sdist) as archive:
        archive.extractall(folder, filter="data")
    clone = folder / sdist.name.removesuffix(".tar.gz")
    git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--message", "Everything"]):
        command(*git, *step)
    return f"git+{clone.as_uri()}"


def check_demo(command, venv):
    folder = venv.parent
    shutil.copy(ROOT / "examples" / "train.py", folder)
    run = [venv / "bin" / "foothill", "run", "--"]
    python = venv / "bin" / "python"
    where = command(*run, python, "-c", "import torch_npu as n; print(n.__file__)", cwd=folder)
    assert where.stdout.startswith(str(venv))
    assert "910B2" in command(*run, "npu-smi", "info", cwd=folder).stdout
    assert "sample:" in command(*run, python, "train.py", "--steps", "2", cwd=folder).stdout


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_beside_the_torch_that_is_here(kind, sdist, command, tmp_path):
    venv = tmp_path / "a venv"
    command(sys.executable, "-m", "venv", "--without-pip", venv)
    packages = next(venv.glob("lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip = [venv / "bin" / "python", "-m", "pip"]
    source = package(kind, sdist, command, pip, tmp_path)
    command(*pip, "install", *BUILD_HERE, "--ignore-installed", source, timeout=900)
    check_demo(command, venv)


@pytest.mark.slow
def test_into_an_empty_environment(sdist, command, tmp_path):
    venv = tmp_path / "venv"
    command(sys.executable, "-m", "venv", venv)
    command(venv / "bin" / "pip", "install", sdist, "tqdm", timeout=3000)
    check_demo(command, venv)
