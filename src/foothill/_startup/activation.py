"""Turns the device on, for this process and for its children."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path

from foothill._base import options, toolkit
from foothill.report import collection

SITE = Path(__file__).parents[1] / "site"
ACTIVE = "FOOTHILL_ACTIVE"

# They ask once whether there is an NPU, and remember the answer.
_CACHING_LIBRARIES = ("transformers", "accelerate", "diffusers")


def is_active() -> bool:
    """Whether this process's environment asks for the device."""
    return os.environ.get(ACTIVE) == "1"


def environment(given: Mapping[str, object]) -> dict[str, str]:
    """The variables to set for a process to have the device, with these options."""
    resolved = options.resolve(given)
    variables = {
        ACTIVE: "1",
        "FOOTHILL_PYTHON": sys.executable,
        "PYTHONPATH": _prepended(os.environ.get("PYTHONPATH", ""), site_folders()),
        **toolkit.environment(resolved.driver),
    }
    if resolved.driver == "emulator":  # Beside real cards, the real npu-smi is the one to run.
        variables["PATH"] = _prepended(os.environ.get("PATH", os.defpath), [str(SITE / "bin")])
    for option in options.OPTIONS:
        if given.get(option.name) is not None:
            value = getattr(resolved, option.name)
            value = int(value) if option.is_switch else value
            variables[option.variable] = "" if value is None else str(value)
    if resolved.world_size is not None:
        variables |= _launcher_variables(resolved.world_size, resolved.rank, resolved.devices)
    # A new report, baseline or dry run must not use an outer run's journals.
    for name in ("FOOTHILL_REPORT", "FOOTHILL_BASELINE", "FOOTHILL_DRY"):
        if variables.get(name) not in (None, os.environ.get(name)):
            variables[collection.JOURNALS] = ""
    return variables


def _launcher_variables(world_size: int, rank: int, devices: int) -> dict[str, str]:
    """What torchrun would give that rank, on machines of so many cards."""
    per_machine = max(1, min(devices, world_size))
    numbers = {
        "WORLD_SIZE": world_size,
        "RANK": rank,
        "LOCAL_WORLD_SIZE": per_machine,
        "LOCAL_RANK": rank % per_machine,
        "GROUP_WORLD_SIZE": -(-world_size // per_machine),
        "GROUP_RANK": rank // per_machine,
    }
    # Programs insist on these two. Nothing listens there, and nothing connects.
    master = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
    return master | {name: str(number) for name, number in numbers.items()}


def site_folders() -> list[str]:
    """The folders of the stand-in and of its generated metadata: two in an editable install."""
    from foothill import _build_info  # Here, so that `import foothill` needs no build.

    return list(dict.fromkeys([str(SITE), str(Path(_build_info.__file__).with_name("site"))]))


def _prepended(search_path: str, folders: list[str]) -> str:
    """A search path with `folders` first, and nowhere else."""
    others = search_path.split(os.pathsep) if search_path else []
    return os.pathsep.join([*folders, *(entry for entry in others if entry not in folders)])


def expose_torch_npu() -> None:
    """Makes `import torch_npu` find Foothill's, whatever PYTHONPATH has become."""
    folders = site_folders()
    if sys.path[: len(folders)] != folders:
        sys.path[:] = [*folders, *(entry for entry in sys.path if entry not in folders)]


def enable(**given: object) -> None:
    """Does for this process, and the children it starts later, what `foothill run` does.

    The options are those of `foothill run`. They can change until the device is first used.
    """
    given = options.with_project_file(given)
    variables = environment(given)
    resolved = options.resolve(given)
    if "torch" in sys.modules:
        from foothill._startup import backend

        first_time = not backend.is_installed()
        backend.install(resolved, variables)
        if first_time:
            _warn_of_cached_answers()
    else:
        os.environ.update(variables)
        collection.journal_folder(resolved)  # The children may be the only ones to import torch.
    expose_torch_npu()


def _warn_of_cached_answers() -> None:
    if loaded := [name for name in _CACHING_LIBRARIES if name in sys.modules]:
        warnings.warn(
            f"foothill: {' and '.join(loaded)} may already have decided that there is no NPU. "
            "Call foothill.enable() before that import.",
            stacklevel=3,
        )
