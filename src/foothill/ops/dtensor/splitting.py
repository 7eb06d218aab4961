"""Runs a call on each rank's part, split in the way that moves the fewest bytes."""

from __future__ import annotations

import dataclasses
import itertools
import math
from typing import Any

import torch
from torch.distributed.tensor import Partial, Placement, Replicate, Shard
from torch.distributed.tensor.placement_types import _StridedShard
from torch.utils._pytree import tree_map_only

from foothill.ops.definitions import Sharding
from foothill.ops.dtensor.call import Call


@dataclasses.dataclass
class _Plan:
    """For each dimension of the mesh, how the call is split along it. None is not at all."""

    call: Call
    shardings: tuple[Sharding | None, ...]

    def placements(self, name: str) -> tuple[Placement, ...]:
        """Where the tensors of an argument have to be."""
        return tuple(
            self._shard(axis, each.arguments[name])
            if each and name in each.arguments
            else Replicate()
            for axis, each in enumerate(self.shardings)
        )

    def parts(self, name: str, dim: int) -> int:
        """Into how many parts an argument is cut along one of its dimensions."""
        return math.prod(
            self.call.mesh.size(axis)
            for axis, each in enumerate(self.shardings)
            if each and each.arguments.get(name) == dim
        )

    def is_possible(self) -> bool:
        """Whether the arguments' parts line up, and those that are written can stay in place."""
        call = self.call
        for sharding in filter(None, self.shardings):
            sizes = self._sizes(sharding)
            # Parts of unequal size line up only if all arguments are cut alike.
            are_alike = len(set(sizes)) == 1 and not call.definition.has_collective
            has_count = any(type(call.arguments.get(name)) is int for name in sharding.arguments)
            if any(size % parts for size, parts in sizes) and (has_count or not are_alike):
                return False
        return all(
            call.placements(tensor) == self.placements(name)
            for name in call.definition.writes
            for tensor in call.tensors(name)
        )

    def cost(self) -> tuple[int, int]:
        """Roughly, the elements that cross between ranks. Then those that are only cut up."""
        moved = cut = 0
        for name in self.call.arguments:
            for tensor in self.call.tensors(name):
                for now, wanted in zip(
                    self.call.placements(tensor), self.placements(name), strict=True
                ):
                    if now != wanted and now.is_replicate():
                        cut += tensor.numel()
                    elif now != wanted:
                        moved += tensor.numel()
        return moved, cut

    def local_argument(self, name: str) -> Any:
        value = self.call.arguments[name]
        if type(value) is int:
            return value // self.parts(name, 0)
        wanted = self.placements(name)
        return tree_map_only(torch.Tensor, lambda x: self.call.local_part(x, wanted), value)

    def whole_result(self, local: torch.Tensor, place: int) -> torch.Tensor:
        shape = list(local.shape)
        placements: list[Placement] = []
        for axis, sharding in enumerate(self.shardings):
            dim = sharding.results[place] if sharding else "whole"
            if sharding is None or isinstance(dim, str):
                placements.append(Partial() if dim == "sum" else Replicate())
                continue
            placements.append(self._shard(axis, dim))
            size, parts = self._sizes(sharding)[0]
            shape[dim] = size if size % parts else local.shape[dim] * parts
        return self.call.whole(local, placements, shape)

    def _sizes(self, sharding: Sharding) -> list[tuple[int, int]]:
        """For each tensor that is split, its size in that dimension and the number of parts."""
        return [
            (tensor.shape[dim], self.parts(name, dim))
            for name, dim in sharding.arguments.items()
            for tensor in self.call.tensors(name)
        ]

    def _shard(self, axis: int, dim: int) -> Placement:
        """Where FSDP has cut a written argument a second time, the others follow its order."""
        for name in self.call.definition.writes:
            for tensor in self.call.tensors(name):
                now = self.call.placements(tensor)[axis]
                if isinstance(now, _StridedShard) and now.dim == dim:
                    return now
        return Shard(dim)


def run(call: Call) -> Any:
    """The op's results, as DTensors."""
    definition = call.definition
    if call.mesh.get_coordinate() is None:
        raise NotImplementedError(
            f"foothill does not implement {definition.name} on a rank outside the DTensors' mesh"
        )
    plan = _cheapest_plan(call)
    local = {name: plan.local_argument(name) for name in call.arguments}
    results = definition.kernel_op(**local)
    places = itertools.count()
    return tree_map_only(torch.Tensor, lambda x: plan.whole_result(x, next(places)), results)


def _cheapest_plan(call: Call) -> _Plan:
    ways: list[Sharding | None] = [*call.definition.shardings(**call.arguments)]
    if not call.definition.has_collective:  # See Note [Sharding around a collective].
        ways.insert(0, None)
    plans = (_Plan(call, each) for each in itertools.product(ways, repeat=call.mesh.ndim))
    best = min(filter(_Plan.is_possible, plans), key=_Plan.cost, default=None)
    if best is None:
        given = {
            name: (tuple(tensor.shape), call.placements(tensor))
            for name in call.arguments
            for tensor in call.tensors(name)
        }
        raise RuntimeError(
            f"{call.definition.name} cannot be split over {call.mesh} with these shapes and "
            f"placements: {given}. It splits only as {[way.arguments for way in ways if way]}, "
            "and an argument that it writes is never moved."
        )
    return best
