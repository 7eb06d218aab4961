"""`foothill info --api NAME`: whether Foothill and the vendor's `torch_npu` have a name."""

from __future__ import annotations

import difflib
import importlib
import os
from collections.abc import Iterator

from foothill._base import vendor_names
from foothill._base.options import OptionError
from foothill._cli import info
from foothill._startup import activation

_VENDOR = {
    True: "has it",
    False: "has no such public name, as of August 2026",
    None: "not known, since the name is private",
}


def show(name: str) -> int:
    """Prints the answer. The exit code is 0 if Foothill has the name, and 1 if not."""
    candidates = _candidates(name)
    try:
        activation.enable(config=os.devnull)  # A project's file may name a report to overwrite.
        importlib.import_module("torch_npu")
    except (ImportError, RuntimeError) as error:
        raise OptionError(f"cannot look up {name}: {error.__cause__ or error}") from None
    rows = dict(_describe(candidates))
    for label, value in rows.items():
        info.row(label, value)
    return 0 if vendor_names.foothill_has(rows["name"]) else 1


def _candidates(name: str) -> list[str]:
    """The full names that the user may mean."""
    full = vendor_names.usual_spelling(name)
    rooted = vendor_names.has_root(full)
    if not all(part.isidentifier() for part in name.split(".")) or (
        name.startswith("torch.") and not rooted
    ):
        raise OptionError(
            f"--api takes a name in {', '.join(vendor_names.ROOTS)}, such as "
            f"torch_npu.npu_rms_norm. Got {name!r}."
        )
    if rooted:
        return [full]
    return [vendor_names.usual_spelling(f"{root}.{name}") for root in ("torch_npu", "torch.npu")]


def _describe(candidates: list[str]) -> Iterator[tuple[str, str]]:
    known = (n for n in candidates if vendor_names.vendor_has(n) or vendor_names.foothill_has(n))
    name = next(known, candidates[0])
    note = vendor_names.notes().get(name, {})
    yield "name", name
    try:
        value = vendor_names.look_up(name)
    except LookupError:
        why = note.get("why_missing")
        yield "foothill", f"missing. {why}" if why else "missing"
        value = None
    else:
        why = note.get("no_effect")
        yield "foothill", f"no effect. {why}" if why else "implemented"
    yield "vendor", _VENDOR[vendor_names.vendor_has(name)]
    if callable(value) and value.__doc__:
        yield "about", " ".join(value.__doc__.strip().partition("\n\n")[0].split())
    if note.get("used_by"):
        yield "used by", ", ".join(note["used_by"].split())
    if not vendor_names.foothill_has(name) and (similar := _similar(name)):
        yield "similar", ", ".join(similar)


def _similar(name: str) -> list[str]:
    """Up to three of the vendor's names that Foothill has, and whose last part is much the same."""
    by_last_part: dict[str, list[str]] = {}
    for each in sorted(vendor_names.defined(), key=lambda each: (each.count("."), each)):
        by_last_part.setdefault(each.rpartition(".")[2], []).append(each)
    close = difflib.get_close_matches(name.rpartition(".")[2], by_last_part, n=10, cutoff=0.8)
    found = (next(filter(vendor_names.foothill_has, by_last_part[part]), None) for part in close)
    return list(filter(None, found))[:3]
