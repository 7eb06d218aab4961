"""The values of an expression in many cases at once.

A case is one chip and one assumption about the arguments, such as "`self` is float64". A set of
cases is an int with a bit for each. A `Value` maps each thing that an expression may be to the
cases in which it may be that. The sets overlap where the source alone does not decide.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

Cases = int
Value = dict[Hashable, Cases]


class Special(enum.Enum):
    UNKNOWN = enum.auto()
    NULL = enum.auto()
    # An unknown number above zero, such as a size: calls with an empty input are never judged.
    POSITIVE = enum.auto()


UNKNOWN, NULL, POSITIVE = Special.UNKNOWN, Special.NULL, Special.POSITIVE


class Tensor(NamedTuple):
    dtype: Any = UNKNOWN
    rank: Any = UNKNOWN
    on_card: Any = UNKNOWN


class Wrapped(NamedTuple):
    """A shape by its rank, a list by what all its tensors are, or tensor options by their dtype."""

    kind: str
    content: Any


def restrict(value: Value, cases: Cases) -> Value:
    return {thing: kept for thing, where in value.items() if (kept := where & cases)}


def union(values: Iterable[Value]) -> Value:
    joined: Value = {}
    for value in values:
        for thing, where in value.items():
            joined[thing] = joined.get(thing, 0) | where
    return joined


def apply(function: Callable[..., Hashable], cases: Cases, *operands: Value) -> Value:
    """Calls the function on each combination of things that some case has."""
    combinations: list[tuple[tuple[Hashable, ...], Cases]] = [((), cases)]
    for operand in operands:
        combinations = [
            ((*things, thing), both)
            for things, where in combinations
            for thing, there in operand.items()
            if (both := where & there)
        ]
    return union({function(*things): where} for things, where in combinations)


def truth(thing: Hashable) -> Any:
    if thing is NULL or thing is POSITIVE or isinstance(thing, Tensor):
        return thing is not NULL
    return bool(thing) if isinstance(thing, int) else UNKNOWN


def branches(condition: Value, cases: Cases) -> tuple[Cases, Cases]:
    """The cases in which the condition may hold, and those in which it may not."""
    known = apply(truth, cases, condition)
    either = known.get(UNKNOWN, 0)
    return known.get(True, 0) | either, known.get(False, 0) | either
