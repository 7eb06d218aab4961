"""The text of csrc/rules/kernel_limits.txt."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from kernel_limits.library import CHIPS, DTYPES
from kernel_limits.rules import WITHOUT_BFLOAT16, Rule


class Row(NamedTuple):
    """One overload. Its rules are by chip."""

    overload: str
    arguments: frozenset[str]
    heading: str
    rules: frozenset[tuple[str, Rule]]


def _ranges(ranks: tuple[str, ...]) -> Iterator[str]:
    for _, run in itertools.groupby(enumerate(ranks), lambda each: int(each[1]) - each[0]):
        first, *others = (rank for _, rank in run)
        yield f"{first}-{others[-1]}" if others else first


def _lines(rules: frozenset[tuple[str, Rule]]) -> list[str]:
    """One line for all the chips and arguments that share a list."""
    chips: dict[Rule, list[str]] = defaultdict(list)
    for chip, rule in sorted(rules, key=lambda each: list(CHIPS).index(each[0])):
        wider = rule._replace(values=tuple(e for e in DTYPES if e in (*rule.values, "bf16")))
        is_alike = chip in WITHOUT_BFLOAT16 and any(each == wider for _, each in rules)
        chips[wider if is_alike else rule].append(chip)
    arguments = defaultdict(list)
    for rule, sharing in sorted(chips.items()):
        values = _ranges(rule.values) if rule.kind == "ranks" else rule.values
        where = "all" if len(sharing) == len(CHIPS) else " ".join(sharing)
        arguments[rule.kind, where, " ".join(values)].append("+".join(rule.arguments) or "-")
    return [
        f"  {kind} | {' '.join(names)} | {where} | {values}".rstrip()
        for (kind, where, values), names in arguments.items()
    ]


def _rules_for(row: Row, rules: frozenset[tuple[str, Rule]]) -> set[tuple[str, Rule]]:
    return {each for each in rules if row.arguments.issuperset(each[1].arguments)}


def entries(rows: list[Row]) -> list[str]:
    """Overloads share an entry if each gets its own rules from it."""
    groups: dict[str, list[list[Row]]] = defaultdict(list)
    for row in sorted(rows):
        for group in groups[row.heading]:
            rules = row.rules.union(*(each.rules for each in group))
            if all(_rules_for(each, rules) == each.rules for each in (row, *group)):
                group.append(row)
                break
        else:
            groups[row.heading].append([row])
    return sorted(
        "\n".join(
            [
                f"{' '.join(row.overload for row in group)} | {heading}".rstrip(),
                *_lines(frozenset().union(*(row.rules for row in group))),
            ]
        )
        for heading, alike in groups.items()
        for group in alike
    )
