"""Writes docs/coverage.md, by looking up each name of vendor_names.csv in the running Foothill.

The vendor's ops need no row there: they are read from their definitions.
"""

import sys
import textwrap
from collections import defaultdict
from pathlib import Path

import torch_npu  # noqa: F401  It installs the ops.

from foothill._base import vendor_names
from foothill.ops import definitions

PAGE = Path(__file__).parents[1] / "docs" / "coverage.md"
STATES = IMPLEMENTED, NO_EFFECT, MISSING = "Implemented", "No effect", "Missing"
# A name belongs to the first of these that it starts with.
SECTIONS = (
    "torch.npu",
    "torch_npu.profiler",
    "torch_npu.optim",
    "torch_npu.distributed",
    "torch_npu.testing",
    "torch_npu.contrib",
    "torch_npu.utils",
    "torch_npu",
    "torch.ops.npu",
    "Tensor",
)
INTRODUCTION = """\
# Coverage of the vendor's names

This page says which names of `torch_npu` work here. It lists the vendor's main public names, and
those that public projects call. Names do not show that a library runs: for that, see
[Training libraries](training.md) and [vLLM](vllm.md). For any one name, ask the installed package:

```sh
foothill info --api npu_rms_norm
```

It says whether Foothill has the name and whether the vendor has it, and exits with 1 if Foothill
does not. `make coverage-page` writes this page, from `src/foothill/_base/vendor_names.csv` and the
definitions of [the vendor's ops](#the-vendors-ops).

- **Implemented**: the name is there and does its job. Its limits are on the page for its topic.
- **No effect**: the name is accepted, and changes nothing on the emulator.
- **Missing**: using the name raises `foothill does not implement ...`, as an `AttributeError` or an
  `ImportError`. `hasattr` is False and `importlib.util.find_spec` is None, so a library that probes
  takes its other path.

Each op that `torch_npu` has is in `torch.ops.npu` too. That section lists only the ops that a
project calls by that spelling.
"""


def listed():
    rows = vendor_names.notes()
    for name in (f"torch_npu.{op}" for op in definitions.public()):
        rows.setdefault(name, {"name": name, "no_effect": "", "why_missing": ""})
    return [rows[name] for name in sorted(rows)]


def state_of(row):
    if not vendor_names.foothill_has(row["name"]):
        return MISSING
    return NO_EFFECT if row["no_effect"] else IMPLEMENTED


def table(header, rows):
    lines = [f"| {' | '.join(map(str, cells))} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) + "\n"


def counts(rows):
    return [sum(row["state"] == state for row in rows) for state in STATES]


def describe(section, rows):
    def short(row):
        return f"`{row['name'].removeprefix(f'{section}.')}`"

    yield f"## {section}\n"
    for state in STATES:
        chosen = [row for row in rows if row["state"] == state]
        if chosen and state == NO_EFFECT:
            yield table([state, "Why"], [[short(row), row["no_effect"]] for row in chosen])
        elif chosen and state == MISSING:
            by_reason = defaultdict(list)
            for row in chosen:
                by_reason[row["why_missing"]].append(short(row))
            if unwritten := by_reason.pop("", None):
                yield (
                    textwrap.fill(f"**Missing, not written yet:** {', '.join(unwritten)}", 100)
                    + "\n"
                )
            if by_reason:
                yield table([state, "Why"], [[", ".join(v), k] for k, v in by_reason.items()])
        elif chosen:
            yield textwrap.fill(f"**{state}:** {', '.join(map(short, chosen))}", 100) + "\n"


def describe_op(name, overloads):
    def union(field):
        return dict.fromkeys(item for each in overloads for item in getattr(each, field))

    def code(names):
        return ", ".join(f"`{name}`" for name in names)

    notes = [
        union("writes") and f"Writes {code(union('writes'))}.",
        union("chips") and f"Only on {', '.join(union('chips'))}.",
        any(each.has_collective for each in overloads) and "Has a collective.",
        any(each.has_sharding for each in overloads) and "Has sharding rules.",
    ]
    summary = definitions.summary(overloads).replace("|", r"\|")
    return [f"`{name}`", summary, code(union("gradients")), " ".join(filter(None, notes))]


def describe_ops():
    yield "## The vendor's ops\n"
    yield "[Fused ops](fused-ops.md) has what they share, and what some of them lack.\n"
    rows = [describe_op(*op) for op in definitions.public().items()]
    yield table(["Op", "Results", "Gradients for", "Notes"], rows)


def render():
    sections = {section: [] for section in SECTIONS}
    for row in listed():
        row["state"] = state_of(row)
        sections[next(s for s in SECTIONS if f"{row['name']}.".startswith(f"{s}."))].append(row)
    by_section = [[f"`{section}`", *counts(rows)] for section, rows in sections.items()]
    parts = [
        INTRODUCTION,
        table(["Names in", *STATES], by_section),
        *describe_ops(),
        *(part for section, rows in sections.items() for part in describe(section, rows)),
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    Path(sys.argv[1] if sys.argv[1:] else PAGE).write_text(render())
