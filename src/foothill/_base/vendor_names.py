"""Which names the vendor's `torch_npu` has, and which of them Foothill has.

vendor_api.txt lists what the vendor defines. vendor_names.csv has the names that the manual's
coverage page shows: `used_by` says which projects call one, `no_effect` why it does nothing here,
and `why_missing` why it makes no sense here. Whether Foothill has a name is looked up, not stored.
"""

from __future__ import annotations

import csv
import functools
import importlib
import importlib.util
import re
import sys
from pathlib import Path
from types import ModuleType

ROOTS = ("torch_npu", "torch.npu", "torch.ops.npu", "Tensor")
"""Each of the vendor's names starts with one of these."""
_OUR_MODULES = ("foothill", "torch_npu", "torch.ops")


def usual_spelling(name: str) -> str:
    """The name as the two files spell it."""
    name = re.sub(r"^torch_npu\.npu(?=\.|$)", "torch.npu", name)
    return re.sub(r"^torch\.(?=Tensor\.)", "", name)


def has_root(name: str) -> bool:
    """Whether the name is in one of the vendor's namespaces."""
    return f"{name}.".startswith(tuple(f"{root}." for root in ROOTS))


@functools.cache
def defined() -> frozenset[str]:
    """Every name that the vendor is known to have, with the modules and classes on its path."""
    names: set[str] = set()
    parents: list[str] = []
    for line in Path(__file__).with_name("vendor_api.txt").read_text().splitlines():
        if line.startswith("["):
            parents = line.strip("[]").split()
            for parent in parents:
                while has_root(parent):
                    names.add(parent)
                    parent = parent.rpartition(".")[0]
        elif not line.startswith("#"):
            names.update(f"{parent}.{name}" for parent in parents for name in line.split())
    return frozenset(names)


def vendor_has(name: str) -> bool | None:
    """Whether the vendor has the name. None for a private one that the list does not settle."""
    name = usual_spelling(name)
    if name in defined():
        return True
    return None if "._" in name else False


def notes() -> dict[str, dict[str, str]]:
    """The rows of vendor_names.csv, by name."""
    with Path(__file__).with_name("vendor_names.csv").open(newline="") as file:
        return {row["name"]: row for row in csv.DictReader(file)}


def look_up(name: str) -> object:
    """The value of a name in the running Foothill, or a `LookupError`. The device must be on.

    A name that ends in a module that is not loaded gives None: to import `transfer_to_npu` would
    change the process.
    """
    path, *parts = re.sub(r"^Tensor\b", "torch.Tensor", name).split(".")
    value: object = importlib.import_module(path)
    for position, part in enumerate(parts, 1):
        path = f"{path}.{part}"
        if hasattr(value, part):
            value = getattr(value, part)
            if isinstance(value, ModuleType) and not value.__name__.startswith(_OUR_MODULES):
                raise LookupError(name)  # Only an import of ours, such as `torch.npu.os`.
        elif not _is_module(path):
            raise LookupError(name)
        else:
            value = importlib.import_module(path) if position < len(parts) else None
    return value


def foothill_has(name: str) -> bool:
    """Whether the running Foothill has the name. The device must be on."""
    try:
        look_up(name)
    except LookupError:
        return False
    return True


def _is_module(name: str) -> bool:
    try:
        return name in sys.modules or importlib.util.find_spec(name) is not None
    except ModuleNotFoundError:  # Its parent is a class or an object.
        return False
