"""Writes docs/coverage.md, by looking up each name of vendor_names.csv in the running Foothill.

That file lists the vendor's public names and the names that other projects call. `used_by` says
which projects, and `no_effect` why a name does nothing here. The vendor's ops need no row there:
they are read from their definitions.
"""

import csv
import importlib
import importlib.util
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

import torch_npu  # noqa: F401  It installs the ops.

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

`make coverage-page` writes this page by looking up each name of `tools/vendor_names.csv`.
That list has the public names of `torch_npu`, and the names that the projects below call.
[The vendor's ops](#the-vendors-ops) are described from their definitions.

- **Implemented**: the name is there and does its job. Its limits are on the page for its topic.
- **No effect**: the name is accepted, and changes nothing on the emulator.
- **Missing**: using the name raises `foothill does not implement ...`, as an `AttributeError` or an
  `ImportError`. `hasattr` is False and `importlib.util.find_spec` is None, so a library that probes
  takes its other path. The same holds for any vendor name that is not listed.

Each op that `torch_npu` has is in `torch.ops.npu` too. That section lists only the ops that a
project calls by that spelling.
"""


def vendor_names():
    with Path(__file__).with_name("vendor_names.csv").open(newline="") as file:
        rows = {row["name"]: row for row in csv.DictReader(file)}
    for name in (f"torch_npu.{op}" for op in definitions.public()):
        rows.setdefault(name, {"name": name, "used_by": "", "no_effect": ""})
    return [rows[name] for name in sorted(rows)]


def exists(name):
    """A name that ends in a module is not imported: `transfer_to_npu` would change the process."""
    root, *parts = name.replace("Tensor.", "torch.Tensor.", name.startswith("Tensor.")).split(".")
    value, path = importlib.import_module(root), root
    for part in parts:
        path = f"{path}.{part}"
        if hasattr(value, part):
            value = getattr(value, part)
        elif not is_module(path):
            return False
        elif path != name:
            value = importlib.import_module(path)
    return True


def is_module(name):
    try:
        return name in sys.modules or importlib.util.find_spec(name) is not None
    except ModuleNotFoundError:  # Its parent is a class or an object.
        return False


def state_of(row):
    if not exists(row["name"]):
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
    sections, projects = {section: [] for section in SECTIONS}, defaultdict(list)
    for row in vendor_names():
        row["state"] = state_of(row)
        sections[next(s for s in SECTIONS if f"{row['name']}.".startswith(f"{s}."))].append(row)
        for project in row["used_by"].split():
            projects[project].append(row)
    by_section = [[f"`{section}`", *counts(rows)] for section, rows in sections.items()]
    by_project = [[name, *counts(projects[name])] for name in sorted(projects, key=str.lower)]
    parts = [
        INTRODUCTION,
        table(["Names in", *STATES], by_section),
        table(["Names called by", *STATES], by_project),
        *describe_ops(),
        *(part for section, rows in sections.items() for part in describe(section, rows)),
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    Path(sys.argv[1] if sys.argv[1:] else PAGE).write_text(render())
