"""Tries an op's caller on many kinds of arguments, and sums up the outcomes as rules."""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from torchgen.model import Argument

from kernel_limits.callers import Caller, arguments_of
from kernel_limits.interpreter import Frame, Run
from kernel_limits.library import CHIPS, DTYPES
from kernel_limits.sources import Sources
from kernel_limits.values import NULL, UNKNOWN, Cases, Tensor, Value, Wrapped

# The last stands for itself and all above.
RANKS = range(11)
_MOST_PAIRED = 7
# These tensors do not share the dtype of an op's data.
_NOT_DATA = re.compile(r"ind(ex|ices)|mask|condition|offset|lengths|sorter|repeats")
# They refuse bfloat16 in every op, so the table says nothing of it.
WITHOUT_BFLOAT16 = ("910A", "310P")

# What is assumed of some arguments. Nothing is known of the others.
Assumption = tuple[tuple[str, Tensor], ...]


class Rule(NamedTuple):
    """A line of the table, for one chip. csrc/rules/kernel_limits.txt explains the kinds."""

    kind: str
    arguments: tuple[str, ...]
    values: tuple[str, ...]


def has_dtype(argument: Argument) -> bool:
    return argument.type.is_tensor_like() or str(argument).startswith(
        ("ScalarType dtype", "ScalarType? dtype")
    )


def _with_dtypes(*pairs: tuple[str, str]) -> Assumption:
    return tuple((name, Tensor(dtype=dtype, on_card=True)) for name, dtype in pairs)


def _with_rank(name: str, rank: int) -> Assumption:
    return ((name, Tensor(rank=rank, on_card=True)),)


class Trial:
    """The outcome of each assumption on each chip."""

    def __init__(self, sources: Sources, caller: Caller) -> None:
        arguments = arguments_of(caller.schema)
        tensors = [each for each in arguments if each.type.is_tensor_like()]
        self._names = [each.name for each in tensors]
        self._is_aten = not str(caller.schema.name).lstrip("_").startswith("npu_")
        self._typed = [each.name for each in arguments if has_dtype(each)]
        self._outs = [each.name for each in caller.schema.arguments.out]
        self._inputs = [name for name in self._names if name not in self._outs]
        required = [each.name for each in tensors if not each.type.is_nullable()]
        self._data = tuple(e for e in required if e in self._inputs and not _NOT_DATA.search(e))
        self._pairs = list(itertools.combinations(self._names[:_MOST_PAIRED], 2))
        self._place = {each: index for index, each in enumerate(dict.fromkeys(self._assumptions()))}

        count = len(self._place)
        self._offset = {chip: index * count for index, chip in enumerate(CHIPS)}
        chips: Value = {CHIPS[chip]: ((1 << count) - 1) << at for chip, at in self._offset.items()}
        run = Run(sources, chips)
        self._passing = everything = (1 << count * len(CHIPS)) - 1
        if caller.function:
            frame = Frame(run, caller.function.unit, everything, {})
            with contextlib.suppress(NotImplementedError):
                frame.enter(caller.function, [self._value(each) for each in arguments], [])
                self._passing = frame.cases
        self._on_ai_cpu = run.on_ai_cpu
        self._only_on_ai_cpu = run.on_ai_cpu & ~run.on_ai_core
        self._reaching_a_kernel = functools.reduce(int.__or__, run.kernels.values(), 0)
        # The kernel that most calls on the 910B reach.
        reached = {
            name: (at & chips[CHIPS["910B"]]).bit_count() for name, at in run.kernels.items()
        }
        self.kernel = max(reached, key=reached.__getitem__, default="")

    def _assumptions(self) -> Iterator[Assumption]:
        yield ()
        for name in self._typed:
            yield from (_with_dtypes((name, dtype)) for dtype in DTYPES)
        for name in self._inputs:
            yield from (_with_rank(name, rank) for rank in RANKS)
        for dtype in DTYPES:
            yield _with_dtypes(*((name, dtype) for name in self._data))
        for pair, *dtypes in itertools.product(self._pairs, DTYPES, DTYPES):
            yield _with_dtypes(*zip(pair, dtypes, strict=True))

    def _value(self, argument: Argument) -> Value:
        found: dict[Any, Cases] = defaultdict(int)
        is_list, is_optional = argument.type.is_list_like(), argument.type.is_nullable()
        unknown = Tensor(on_card=argument.is_write or UNKNOWN)
        for assumption, index in self._place.items():
            tensor = dict(assumption).get(argument.name, unknown)
            if argument.name not in self._names or (is_list and is_optional):
                found[UNKNOWN if is_list else tensor.dtype] |= 1 << index
            else:
                found[Wrapped("list", tensor) if is_list else tensor] |= 1 << index
                if is_optional and tensor is unknown:
                    found[NULL] |= 1 << index
        return {key: sum(at << by for by in self._offset.values()) for key, at in found.items()}

    def _has(self, cases: Cases, chip: str, assumption: Assumption) -> bool:
        return bool(cases >> (self._offset[chip] + self._place[assumption]) & 1)

    def rules(self, chip: str) -> Iterator[Rule]:
        def takes(assumption: Assumption) -> bool:
            return self._has(self._passing | self._on_ai_cpu, chip, assumption)

        def kernel_takes(assumption: Assumption) -> bool:
            """Of an aten op's shapes and mixes, op-plugin only repeats PyTorch's checks."""
            is_stopped_early = not self._has(self._reaching_a_kernel, chip, assumption)
            return takes(assumption) or (self._is_aten and is_stopped_early)

        def all_data(dtype: str) -> Assumption:
            return _with_dtypes(*((name, dtype) for name in self._data))

        if not takes(()):
            yield Rule("absent", (), ())
            return
        dtypes = [each for each in DTYPES if each != "bf16" or chip not in WITHOUT_BFLOAT16]
        lists = {
            name: [e for e in dtypes if takes(_with_dtypes((name, e)))] for name in self._typed
        }
        for name, taken in lists.items():
            if taken != dtypes:
                yield Rule("dtypes", (name,), tuple(taken))
        singly = [each for each in dtypes if all(each in lists[name] for name in self._data)]
        together = [each for each in singly if takes(all_data(each))]
        if together != singly:
            yield Rule("dtypes", self._data, tuple(together))
        for name in self._inputs:
            if len(ranks := [r for r in RANKS if kernel_takes(_with_rank(name, r))]) < len(RANKS):
                yield Rule("ranks", (name,), tuple(map(str, ranks)))
        for first, second in self._pairs:
            mixed = {
                other
                for one, other in itertools.product(lists[first], lists[second])
                if one != other and kernel_takes(_with_dtypes((first, one), (second, other)))
            }
            # Other mixes that are refused need too long a list, and PyTorch refuses most of them.
            if mixed <= {"f32"} < {"f32", *lists[first]} and len({*lists[second]} - mixed) > 1:
                yield Rule("same", (first, second), tuple(mixed))
        slow = [each for each in together if self._has(self._only_on_ai_cpu, chip, all_data(each))]
        if slow and self._data and self._is_aten:
            yield Rule("ai-cpu", self._data, tuple(slow))
