"""Lists the rows of Foothill's table of kernel limits that differ from the vendor's source.

    PYTHONPATH=tools python -m kernel_limits FOLDER

FOLDER holds checkouts named op-plugin, ops-math, ops-nn and ops-cv. The output is a patch for the
table, and the exit status is 1 if there is one. Nothing from the checkouts is run.
"""

from __future__ import annotations

import argparse
import difflib
import sys
from collections.abc import Iterator
from pathlib import Path

from torchgen.model import FunctionSchema

from kernel_limits import table
from kernel_limits.callers import Callers, arguments_of
from kernel_limits.library import CHIPS
from kernel_limits.rules import Trial, has_dtype
from kernel_limits.sources import REPOSITORIES, Sources

TABLE = Path(__file__).parents[2] / "csrc" / "rules" / "kernel_limits.txt"


def _names(schema: FunctionSchema) -> frozenset[str]:
    return frozenset(each.name for each in arguments_of(schema) if has_dtype(each))


def rows(sources: Sources) -> Iterator[table.Row]:
    callers, found = Callers(sources), {}
    for caller in callers:
        trial = Trial(sources, caller)
        rules = frozenset((chip, rule) for chip in CHIPS for rule in trial.rules(chip))
        source = sources.kernel_source(trial.kernel)
        if not source and caller.function and rules:
            source = f"Ascend/op-plugin {caller.source}"
        heading = f"{' '.join(caller.routes)} | {trial.kernel if source else ''} | {source}"
        name = str(caller.schema.name)
        found[name] = table.Row(name, _names(caller.schema), heading, rules)
    yield from found.values()
    for schema, target in callers.delegates():
        names = _names(schema)
        rules = frozenset(each for each in found[target].rules if names >= {*each[1].arguments})
        yield table.Row(str(schema.name), names, found[target].heading, rules)


def main() -> int:
    parser = argparse.ArgumentParser(prog="kernel_limits", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--table", type=Path, default=TABLE)
    options = parser.parse_args()
    if absent := [name for name in REPOSITORIES if not (options.folder / name).is_dir()]:
        parser.error(f"{options.folder} has no checkout of {', '.join(absent)}")
    old = options.table.read_text().splitlines()
    derived = table.entries(list(rows(Sources(options.folder.resolve()))))
    new = [line for line in old if line.startswith("#")] + "\n".join(derived).splitlines()
    patch = list(difflib.unified_diff(old, new, *[str(options.table)] * 2, lineterm=""))
    print("\n".join(patch) or "The table agrees with the source.")
    return 1 if patch else 0


if __name__ == "__main__":
    sys.exit(main())
