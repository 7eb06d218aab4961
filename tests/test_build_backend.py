"""Which torch an installation builds against, and what it leaves in the environment.

The installers, the backend and the CMake files are the real ones. To keep each build to seconds,
the sources have no C++, and torch is a few bytes from a folder of wheels. test_install.py has the
whole build.
"""

import importlib.metadata
import os
import re
import shlex
import shutil
import sys
import tarfile
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
DEFAULT = "2.13.0"
PYBIND11_3 = "__pybind11_internals_v11_system_libstdcpp_gxx_abi_1xxx_use_cxx11_abi_1__"
NEW_STRING_ABI = "_ZN3c105ErrorC1ENS_14SourceLocationENSt7__cxx1112basic_stringIc"

VERSIONS = """
import importlib.metadata as metadata, torch
from foothill import _build_info
from foothill._startup import activation
activation.expose_torch_npu()
print(torch.__version__, _build_info.TORCH_VERSION, metadata.version("torch_npu"))
"""


def torch_files(version, error=NEW_STRING_ABI, registry=PYBIND11_3, internals=11):
    return {
        "torch/__init__.py": "from torch.version import __version__",
        "torch/version.py": f"__version__ = {version!r}",
        "torch/include/ATen/ATen.h": "",
        "torch/include/pybind11/detail/internals.h": (
            f"#define PYBIND11_INTERNALS_VERSION {internals}\n"
        ),
        "torch/lib/libc10.so": f"\0{error}\0",
        "torch/lib/libtorch_python.so": f"\0{registry}\0",
    }


def write_wheel(folder, name, version, files):
    info = f"{name}-{version}.dist-info"
    bare = {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files = bare | files
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in files)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, content in files.items():
            wheel.writestr(path, content)


def repack(folder, name):
    """Makes wheels of an installed package and of what it requires, so that no test is online."""
    package = importlib.metadata.distribution(name)
    kept = [file for file in package.files if ".." not in file.parts and file.suffix != ".pyc"]
    files = {str(file): file.read_binary() for file in kept}
    write_wheel(folder, name.replace("-", "_"), package.version, files)
    for required in map(Requirement, package.requires or []):
        if not required.marker or required.marker.evaluate({"extra": ""}):
            repack(folder, required.name)


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    repack(folder, "scikit-build-core")
    write_wheel(folder, "jinja2", "3.0", {})
    for version in ("2.10.0+cpu", "2.12.1", DEFAULT, "2.14.1"):
        write_wheel(folder, "torch", version, torch_files(version))
    return folder


@pytest.fixture
def clone(tmp_path):
    clone = tmp_path / "a clone"
    for folder in ("cmake", "src", "tools"):
        shutil.copytree(ROOT / folder, clone / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("CMakeLists.txt", "LICENSE", "README.md", "pyproject.toml"):
        shutil.copy(ROOT / file, clone)
    (clone / "csrc").mkdir()
    (clone / "csrc" / "CMakeLists.txt").write_text("")
    return clone


@pytest.fixture
def run(command, wheels, tmp_path):
    """Runs a command whose installers see only `wheels`, and share a cache of their own."""
    variables = {
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(wheels),
        "PIP_CACHE_DIR": str(tmp_path / "pip-cache"),
        "UV_OFFLINE": "1",
        "UV_FIND_LINKS": str(wheels),
        "UV_CACHE_DIR": str(tmp_path / "uv-cache"),
    }

    def run(*arguments, env=None, **keywords):
        return command(*arguments, env=variables | (env or {}), **{"cwd": tmp_path} | keywords)

    return run


class Environment:
    """A virtual environment with this one's pip, and perhaps a torch."""

    def __init__(self, run, folder, wheels, torch):
        self.run, self.folder, self.python = run, folder, folder / "bin" / "python"
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        packages = next(folder.glob("lib/*/site-packages"))
        (packages / "pip").symlink_to(importlib.metadata.distribution("pip").locate_file("pip"))
        if torch:
            with zipfile.ZipFile(next(wheels.glob(f"torch-{torch}-*"))) as wheel:
                wheel.extractall(packages)

    def install(self, *arguments, **keywords):
        return self.run(self.python, "-m", "pip", "install", "--no-compile", *arguments, **keywords)

    def check(self, torch):
        """The environment has this torch, and a Foothill and a stand-in that are made for it."""
        public = torch.partition("+")[0]
        found = self.run(self.python, "-c", VERSIONS).stdout.split()
        assert found == [torch, public, f"{public}+foothill"]

    def mend(self, **keywords):
        """Runs the command that start-up gives, and returns the rest of the error."""
        error = self.run(self.python, "-c", "from foothill import _C", check=False).stderr
        self.run(*shlex.split(error.splitlines()[-1]), **keywords)
        return error


@pytest.fixture
def environment(run, wheels, tmp_path):
    return lambda torch=None, name="an env": Environment(run, tmp_path / name, wheels, torch)


def as_folder(run, clone):
    return clone


def as_sdist(run, clone):
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", "dist", clone)
    return next((clone.parent / "dist").iterdir())


def as_named_sdist(run, clone):
    return f"foothill @ {as_sdist(run, clone).as_uri()}"


def as_named_commit(run, clone):
    git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--message", "Everything"]):
        run(*git, *step)
    return f"foothill @ git+{clone.as_uri()}@{run(*git, 'rev-parse', 'HEAD').stdout.strip()}"


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize("source", [as_named_commit, slow(as_named_sdist), slow(as_sdist)])
def test_each_environment_keeps_its_torch_though_pip_has_a_cache(environment, run, clone, source):
    requirement = source(run, clone)
    for torch in ("2.10.0+cpu", "2.12.1"):
        target = environment(torch, name=torch)
        printed = target.install("--verbose", requirement)
        target.check(torch)
        fetched = re.findall(r"Processing \S*/(\w+)-\S*\.whl", printed.stdout + printed.stderr)
        assert "scikit_build_core" in fetched and "torch" not in fetched


def test_an_environment_without_torch_gets_the_default(environment, clone):
    activated = environment("2.12.1", name="another")
    target = environment()
    target.install(clone, env={"PATH": f"{activated.python.parent}:{os.environ['PATH']}"})
    target.check(DEFAULT)


@pytest.mark.slow
def test_a_setting_names_the_version(environment, clone):
    target = environment()
    target.install("--config-settings=torch=2.12.1", clone)
    target.check("2.12.1")


@pytest.mark.slow
@pytest.mark.parametrize("torch", ["2.10.0+cpu", None])
def test_pips_isolation_in_a_virtual_environment(environment, clone, torch):
    target = environment(torch)
    target.install("--use-feature=venv-isolation", clone)
    target.check(torch or DEFAULT)


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        (as_folder, []),
        slow(as_folder, ["--config-settings=build-dir=build/dev", "--editable"]),
        slow(as_sdist, []),
        slow(as_named_commit, []),
    ],
)
def test_start_up_gives_the_command_that_mends_a_change_of_torch(
    environment, run, clone, source, flags
):
    target = environment("2.10.0+cpu")
    target.install(*flags, source(run, clone))
    target.check("2.10.0+cpu")
    target.install("torch==2.14.1")
    error = target.mend()
    assert "built for torch 2.10.0, but torch 2.14.1 is installed" in error
    assert ("--editable" in error) == ("--editable" in flags)
    target.check("2.14.1")


@pytest.mark.slow
def test_a_wheel_names_its_torch_and_an_sdist_admits_any(run, clone, environment):
    with tarfile.open(as_sdist(run, clone)) as sdist:
        metadata = message_from_bytes(
            sdist.extractfile(f"{Path(sdist.name).name[:-7]}/PKG-INFO").read()
        )
    assert "torch>=2.7.1" in metadata.get_all("Requires-Dist")
    assert metadata["Dynamic"] == "Requires-Dist"

    python = environment("2.10.0+cpu").python
    run(python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "built", sdist.name)
    (wheel,) = (clone.parent / "built").iterdir()
    _, version, build, interpreter, abi, _ = wheel.name.split("-")
    assert (build, abi) == ("0_torch2.10.0", interpreter)
    with zipfile.ZipFile(wheel) as archive:
        metadata = message_from_bytes(archive.read(f"foothill-{version}.dist-info/METADATA"))
    assert "torch==2.10.0" in metadata.get_all("Requires-Dist")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"torch": "2.6.0"}, "needs torch 2.7.1 or later, and cannot build for 2.6.0"),
        ({"torch": "latest"}, "'latest' is not a version"),
        ({"torch": "99.0"}, "is for torch 99.0, but would compile against"),
        ({"python": "/no/python"}, "cannot ask /no/python for its torch: No such file"),
    ],
)
def test_the_backend_explains_what_it_refuses(settings, message):
    import build_backend

    with pytest.raises(SystemExit, match=message):
        build_backend.get_requires_for_build_wheel(settings)


@pytest.mark.slow
def test_uv(environment, command, run, clone, tmp_path):
    command(sys.executable, "-m", "pip", "install", "--target", tmp_path / "uv", "uv")
    path = {"PATH": f"{tmp_path / 'uv' / 'bin'}:{os.environ['PATH']}", "VIRTUAL_ENV": ""}
    target = environment("2.10.0+cpu", name=".venv")

    refused = run("uv", "pip", "install", clone, env=path, check=False)
    assert refused.returncode != 0
    line = next(line for line in refused.stderr.splitlines() if "uv python find" in line)
    assert line.strip().replace("SOURCE", ".") in (ROOT / "docs" / "getting-started.md").read_text()
    run("sh", "-c", line.replace("SOURCE", '"$0"'), clone, env=path)
    target.check("2.10.0+cpu")

    run("uv", "pip", "install", "torch==2.14.1", env=path)
    assert "uv pip install" in target.mend(env=path)
    target.check("2.14.1")

    project = tmp_path / "project"
    project.mkdir()
    (project / "pyproject.toml").write_text(f"""
        [project]
        name = "project"
        version = "1"
        dependencies = ["torch==2.12.1", "foothill @ {clone.as_uri()}"]
        [tool.uv]
        config-settings-package = {{ foothill = {{ torch = "2.12.1" }} }}
    """)
    synced = run(
        "uv", "run", "--python", sys.executable, "python", "-c", VERSIONS, env=path, cwd=project
    )
    assert synced.stdout.split() == ["2.12.1", "2.12.1", "2.12.1+foothill"]


class Configured:
    """CMake's own step, over one source file that uses torch's headers."""

    def __init__(self, command, clone):
        self.command, self.clone, self.build = command, clone, clone / "build"
        (clone / "csrc" / "user.cpp").write_text("#include <ATen/ATen.h>\n")
        (clone / "csrc" / "CMakeLists.txt").write_text(
            "add_library(user OBJECT user.cpp)\ntarget_link_libraries(user torch_headers)\n"
        )

    def lay_out(self, name, files):
        for path, content in files.items():
            (self.clone / name / path).parent.mkdir(parents=True, exist_ok=True)
            (self.clone / name / path).write_text(content)
        return self.clone / name / "torch"

    def compile(self, torch):
        """Returns what CMake and the compiler print, and the commands that ran."""
        folders = ["-S", self.clone, "-B", self.build]
        defines = [f"-DTORCH_ROOT={torch}", f"-DPython_EXECUTABLE={sys.executable}"]
        done = self.command("cmake", "-GNinja", *folders, *defines, check=False)
        if done.returncode == 0:
            done = self.command("cmake", "--build", self.build, "--verbose", check=False)
        return " ".join((done.stdout + done.stderr).split())


def test_cmake_follows_the_abis_and_the_layout_of_each_torch(command, clone):
    cmake = Configured(command, clone)
    old_files = torch_files(
        "2.7.1",
        error="_ZN3c105ErrorC1ENS_14SourceLocationESs",
        registry="__pybind11_internals_v5_gcc_libstdcpp_cxxabi1011__",
        internals=5,
    )
    old = cmake.lay_out("old", old_files)
    first = cmake.lay_out(
        "first", torch_files("2.13.0") | {"torch/include/ATen/ATen.h": "#error A"}
    )
    second = cmake.lay_out("second", torch_files("2.14.1"))

    printed = cmake.compile(old)
    assert "-D_GLIBCXX_USE_CXX11_ABI=0" in printed
    assert r"-DPYBIND11_BUILD_ABI=\"_cxxabi1011\"" in printed
    printed = cmake.compile(second)
    assert "user.cpp" in printed and "ABI" not in printed.partition("[1/1]")[2]
    # The same flags, and headers older than the object: it must be compiled again all the same.
    assert "#error A" in cmake.compile(first)

    prefix = cmake.lay_out(
        "conda", torch_files("2.10.0") | {"torch/include/ATen/ATen.h": "#error B"}
    )
    package = cmake.lay_out(
        "conda/torch/lib/site-packages", {"torch/version.py": "__version__ = '2.10.0'"}
    )
    (package / "include").mkdir()
    (package / "lib").mkdir()
    for library in prefix.glob("lib/*.so"):
        (package / "lib" / library.name).symlink_to(library)
    assert "#error B" in cmake.compile(package)

    mismatched = cmake.lay_out("mismatched", torch_files("2.10.0", internals=12))
    assert "a pybind11 whose internals are version 11" in cmake.compile(mismatched)
