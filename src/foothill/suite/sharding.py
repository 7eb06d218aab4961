"""Divides cases among shards. The same input gives the same shards."""

from __future__ import annotations

import heapq
import itertools
import statistics
from collections.abc import Iterator, Mapping, Sequence

from foothill.suite.cases import Case

_PIECES_PER_SHARD = 25
_SHORTEST_CASE = 0.001


def split(cases: Sequence[Case], count: int, durations: Mapping[str, float]) -> list[list[Case]]:
    """Makes `count` shards: of equal length or, where durations are known, of equal time."""
    cases = sorted(cases)
    known = [durations[case.nodeid] for case in cases if case.nodeid in durations]
    if not known:
        size, extra = divmod(len(cases), count)
        starts = [number * size + min(number, extra) for number in range(count + 1)]
        return [cases[start:end] for start, end in itertools.pairwise(starts)]

    typical = statistics.median(known)
    costs = {case: max(durations.get(case.nodeid, typical), _SHORTEST_CASE) for case in cases}
    pieces = _pieces(costs, sum(costs.values()) / (count * _PIECES_PER_SHARD))
    shards: list[list[Case]] = [[] for _ in range(count)]
    loads = [(0.0, number) for number in range(count)]
    for cost, piece in sorted(pieces, key=lambda each: -each[0]):
        load, lightest = loads[0]
        shards[lightest] += piece
        heapq.heapreplace(loads, (load + cost, lightest))
    return [sorted(shard) for shard in shards]


def _pieces(costs: Mapping[Case, float], limit: float) -> Iterator[tuple[float, list[Case]]]:
    """Groups neighbouring cases of a file, since each shard that has one must import the file."""
    total = 0.0
    piece: list[Case] = []
    for case, cost in costs.items():
        if piece and (total + cost > limit or case.file != piece[0].file):
            yield total, piece
            total, piece = 0.0, []
        total += cost
        piece.append(case)
    yield total, piece
