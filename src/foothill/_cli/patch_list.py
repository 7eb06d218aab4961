"""`foothill info --patches`: every change to PyTorch, with when it applies and why."""

from __future__ import annotations

import importlib
import itertools
import textwrap

from foothill._compat import patches

# They declare patches as they are imported, and apply none.
_DECLARING_MODULES = (
    "foothill._startup.backend",
    "foothill.npu._patches",
    "foothill.distributed._patches",
    "foothill.distributed.standing_rank",
    "foothill.sizing.patches",
    "foothill.compiler.patches",
    "foothill.compiler.in_place",
    "foothill.triton.patches",
    "foothill._compat.cuda_alias",
    "foothill._startup.transfer_to_npu",
    "foothill._compat.pytorch_tests",
    "foothill.suite.retarget.disabled_list",
)


def every_patch() -> list[patches.Patch]:
    """All of Foothill's patches, applied or not. This imports torch."""
    importlib.import_module("torch")  # First: where the device is on, this imports some of them.
    for name in _DECLARING_MODULES:
        importlib.import_module(name)
    return patches.declared()


def show() -> int:
    """Prints the list, and returns the exit code."""
    by_occasion = sorted(every_patch(), key=lambda p: (p.when != patches.ON_ACTIVATION, p.when))
    for when, group in itertools.groupby(by_occasion, lambda patch: patch.when):
        print(f"When {when}:\n")
        for patch in group:
            _paragraph(", ".join(patch.targets), indent=2)
            _paragraph(patch.reason, indent=6)
            waits = f", once {patch.after} is imported" if patch.after else ""
            _paragraph(f"By {patch.function.__module__}{waits}.", indent=6)
            print()
    return 0


def _paragraph(text: str, indent: int) -> None:
    print(textwrap.indent(textwrap.fill(text, 100 - indent, break_long_words=False), " " * indent))
