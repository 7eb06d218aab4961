"""Foothill's build backend: scikit-build-core, aimed at the torch that the user already has.

The core is compiled for one version of torch. So this finds the torch of the environment that is
being installed into, which build isolation hides, and makes the wheel require that version.

Two config settings overrule the search: `python=PATH` names the environment, and `torch=VERSION`
names a version to download for the build.
"""

from __future__ import annotations

import dataclasses
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Container, Mapping
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version
from scikit_build_core import build

DEFAULT_TORCH = "2.13.0"
OLDEST_TORCH = "2.7.1"

Settings = dict[str, Any]

_ISOLATION = ("PYTHONPATH", "PYTHONNOUSERSITE")  # How pip hides the installed packages.

_FIND_TORCH = """
import importlib.metadata, importlib.util, json
spec = importlib.util.find_spec("torch")
print(json.dumps(spec and spec.origin and [importlib.metadata.version("torch"), spec.origin]))
"""

_UV_NEEDS_A_SETTING = """foothill: uv does not tell a build which environment it is for, so this \
build cannot see your torch, and uv would replace it. Name the environment:
    uv pip install --no-cache -C python="$(uv python find)" SOURCE
or, in a uv project, the version:
    [tool.uv]
    config-settings-package = { foothill = { torch = "VERSION" } }"""


@dataclasses.dataclass(frozen=True)
class Torch:
    """A torch to build against. Without a folder, it goes into the build's own environment."""

    version: str
    folder: Path | None = None


def _installer_command() -> list[str]:
    """The command line of the program that runs this backend."""
    return os.fsdecode(Path(f"/proc/{os.getppid()}/cmdline").read_bytes()).split("\0")


def _target_python() -> str:
    """The Python of the environment that is being installed into."""
    # pip's usual isolation keeps the environment's Python, and only changes its search path.
    if not Path(build.__file__).is_relative_to(sys.prefix):
        return sys.executable
    # Otherwise this is a temporary environment, and the installer's own Python is the one.
    installer = _installer_command()[0]
    if Path(installer).name in ("uv", "uvx"):
        raise SystemExit(_UV_NEEDS_A_SETTING)
    return _locate(installer) if Path(installer).name.startswith("python") else sys.executable


def _locate(program: str) -> str:
    """Finds a program as the installer's shell did: from its folder, or on its search path."""
    if os.sep in program:
        return str(Path(f"/proc/{os.getppid()}/cwd").resolve() / program)
    _, *folders = os.get_exec_path()  # The installer has put the build's own folder first.
    return shutil.which(program, path=os.pathsep.join(folders)) or program


def _public(version: str) -> str:
    """A version without its local part: the CPU and CUDA builds of torch are interchangeable."""
    try:
        return Version(version).public
    except InvalidVersion:
        raise SystemExit(
            f"foothill: {version!r} is not a version, such as {DEFAULT_TORCH}"
        ) from None


def _find_torch(python: str, without: Container[str] = _ISOLATION) -> Torch | None:
    """The torch that `python` would import, when run without these environment variables."""
    variables = {name: value for name, value in os.environ.items() if name not in without}
    try:
        printed = subprocess.check_output([python, "-c", _FIND_TORCH], env=variables, cwd="/")
    except (OSError, subprocess.CalledProcessError) as error:
        reason = error.strerror if isinstance(error, OSError) else "see the error above"
        raise SystemExit(f"foothill: cannot ask {python} for its torch: {reason}") from None
    found = json.loads(printed.splitlines()[-1])
    return Torch(_public(found[0]), Path(found[1]).parent) if found else None


def _choose_torch(settings: Settings) -> Torch:
    """The torch to build against. Takes this backend's own settings out of `settings`."""
    python, version = settings.pop("python", None), settings.pop("torch", None)
    visible = _find_torch(sys.executable, without=())  # Without isolation, or once downloaded.
    if version:
        torch = Torch(_public(version))
    elif python:
        torch = _find_torch(_locate(python)) or Torch(DEFAULT_TORCH)
    else:
        torch = visible or _find_torch(_target_python()) or Torch(DEFAULT_TORCH)
    if Version(torch.version) < Version(OLDEST_TORCH):
        raise SystemExit(
            f"foothill needs torch {OLDEST_TORCH} or later, and cannot build for {torch.version}."
        )
    if visible and not torch.folder and Version(visible.version) != Version(torch.version):
        raise SystemExit(
            f"foothill: this build is for torch {torch.version}, but would compile against the "
            f"{visible.version} in {visible.folder}. Turn build isolation on."
        )
    return torch


_torch: Torch | None = None  # What the running hook has chosen. An sdist is for no torch.


def dynamic_metadata(settings: Mapping[str, Any], _project: Mapping[str, Any]) -> Settings:
    """Gives scikit-build-core the dependencies: those in pyproject.toml, and torch."""
    torch = f"torch=={_torch.version}" if _torch else f"torch>={OLDEST_TORCH}"
    return {"dependencies": [*settings["dependencies"], torch]}


def dynamic_wheel(_settings: Mapping[str, Any]) -> dict[str, bool]:
    """Tells the readers of an sdist that a wheel's dependencies will differ."""
    return {"dependencies": True}


def _configure(config_settings: Settings | None) -> Settings:
    """Chooses the torch, and returns the settings for scikit-build-core."""
    global _torch
    settings = dict(config_settings or {})
    _torch = _choose_torch(settings)
    return {
        # A wheel must keep the version of its sdist, so the build tag is what names the torch.
        "wheel.build-tag": f"0_torch{_torch.version}",
        "cmake.define.TORCH_ROOT": str(_torch.folder or ""),
        **settings,
    }


def _requirements(hook: Callable[[Settings], list[str]], given: Settings | None) -> list[str]:
    tools = hook(_configure(given))
    assert _torch
    return tools if _torch.folder else [*tools, f"torch=={_torch.version}"]


def _keep_out_of_pips_cache(wheel: Path) -> Path:
    """Gives a wheel that pip builds from a URL, and installs at once, a name that pip never reuses.

    pip caches such a wheel under its URL alone. It would later choose it for an environment with
    another torch, and replace that torch. It passes over a cached wheel with an unknown ABI tag.
    """
    action = next((word for word in _installer_command() if word in ("install", "wheel")), None)
    unpacked = any(part.startswith(("pip-install-", "pip-req-build-")) for part in Path.cwd().parts)
    if action != "install" or not unpacked:
        return wheel
    start, _abi, platform = wheel.name.rsplit("-", 2)
    return wheel.rename(wheel.with_name(f"{start}-uncached-{platform}"))


# The hooks of PEP 517 and PEP 660.

build_sdist = build.build_sdist
get_requires_for_build_sdist = build.get_requires_for_build_sdist


def get_requires_for_build_wheel(config_settings: Settings | None = None) -> list[str]:
    return _requirements(build.get_requires_for_build_wheel, config_settings)


def get_requires_for_build_editable(config_settings: Settings | None = None) -> list[str]:
    return _requirements(build.get_requires_for_build_editable, config_settings)


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: Settings | None = None
) -> str:
    return build.prepare_metadata_for_build_wheel(metadata_directory, _configure(config_settings))


def prepare_metadata_for_build_editable(
    metadata_directory: str, config_settings: Settings | None = None
) -> str:
    settings = _configure(config_settings)
    return build.prepare_metadata_for_build_editable(metadata_directory, settings)


def build_wheel(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    name = build.build_wheel(wheel_directory, _configure(config_settings), metadata_directory)
    return _keep_out_of_pips_cache(Path(wheel_directory, name)).name


def build_editable(
    wheel_directory: str,
    config_settings: Settings | None = None,
    metadata_directory: str | None = None,
) -> str:
    return build.build_editable(wheel_directory, _configure(config_settings), metadata_directory)
