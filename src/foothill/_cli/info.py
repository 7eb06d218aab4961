"""`foothill info`: what a run would get, and what is wrong if anything is."""

from __future__ import annotations

import importlib
import importlib.metadata
import os
import platform
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

from foothill import _machine
from foothill._base import options
from foothill._startup import activation

_DRIVERS = {"emulator": "emulator", "cann": "cann, which has never run on hardware"}
_CANN_LIBRARY = re.compile(r"/.*/lib(?:ascendcl|nnopbase|opapi\w*)\.so.*")


def version() -> str:
    """The installed version of Foothill."""
    return importlib.metadata.version("foothill")


def show(given: Mapping[str, object]) -> int:
    """Prints the report, and returns the exit code."""
    resolved = options.resolve(given)
    row("foothill", version())
    row("python", platform.python_version())
    row("active", "yes" if activation.is_active() else "no; use `foothill run -- COMMAND`")
    row("driver", _DRIVERS[resolved.driver])
    row("checks", f"races {resolved.races}, limits {resolved.limits}")
    if resolved.config is not None:
        row("config", resolved.config)
    problems = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "foothill: ")
        try:
            activation.enable(**given)
            for label, value in _try_the_device(resolved):
                row(label, value)
        except Exception as error:
            problems.append(str(error.__cause__ or error))
    if resolved.driver == "cann":
        for path in _cann_libraries():
            row("library", path)
    warned = [str(warning.message).partition(" (Triggered")[0] for warning in caught]
    problems[:0] = [message for message in warned if message.startswith("foothill: ")]
    for problem in problems:
        row("problem", problem.removeprefix("foothill: "))
    return 1 if problems else 0


def show_chips() -> int:
    """Prints a line for each chip that can be emulated."""
    print(f"{'chip':<19}{'cube':>5}{'vector':>7}{'memory':>11}{'':<11}also")
    for chip in _machine.chips():
        memory = f"{chip.memory / 2**30:7.1f} GiB{' (assumed)' * chip.memory_is_assumed:<11}"
        cores = f"{chip.cube_cores:5}{chip.vector_cores:7}"
        print(f"{chip.name:<19}{cores}{memory}{', '.join(chip.aliases)}".rstrip())
    return 0


def row(label: str, value: str) -> None:
    """Prints one line of the two columns."""
    print(f"{label:<10}{value}")


def _cann_libraries() -> list[str]:
    """The paths of CANN's libraries that are loaded. A machine may have several versions."""
    mappings = Path("/proc/self/maps").read_text(errors="replace")
    return sorted(set(_CANN_LIBRARY.findall(mappings)))


def _try_the_device(resolved: options.Options) -> Iterator[tuple[str, str]]:
    yield "torch", importlib.metadata.version("torch")
    torch = importlib.import_module("torch")
    npu = importlib.import_module("torch_npu").npu
    count = npu.device_count() if npu.is_available() else 0
    visible = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
    setting = "" if visible is None else f" (ASCEND_RT_VISIBLE_DEVICES={visible!r})"
    yield "devices", f"{count}{setting}"
    if count == 0:
        where = "--devices" if resolved.driver == "emulator" else "`npu-smi info`"
        raise RuntimeError(f"no card is visible; see {where} and ASCEND_RT_VISIBLE_DEVICES")
    for index in range(count):
        card = npu.get_device_properties(index)
        if (total := torch.ones(2, device=f"npu:{index}").sum().item()) != 2:
            raise RuntimeError(f"npu:{index} says that 1 + 1 is {total}")
        yield f"npu:{index}", f"{card.name}, {card.total_memory / 2**30:.2f} GiB"
