"""Gives a compiled graph back its in-place updates of inputs.

AOTAutograd turns `cache[i] = x` into a changed copy of the whole cache, which is then copied back.
That would race with every other use of the cache, which the program as written does not. Inductor
has a pass that undoes it, but only for some ops, and only where it expects a gain in speed.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Container
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import torch
from torch.fx import Node

from foothill._compat import dynamo, patches

aten = torch.ops.aten

SCATTERS = {
    aten.scatter.src: aten.scatter_.src,
    aten.scatter.value: aten.scatter_.value,
    aten.scatter_add.default: aten.scatter_add_.default,
    aten.scatter_reduce.two: aten.scatter_reduce_.two,
}
_IN_PLACE = SCATTERS | {
    aten.index_add.default: aten.index_add_.default,
    aten.index_copy.default: aten.index_copy_.default,
    aten.index_fill.int_Scalar: aten.index_fill_.int_Scalar,
}

PATCHES = patches.Group("a graph is being compiled for npu")


def _updates_of_inputs(graph: torch.fx.Graph, updates: Container[Any]) -> set[Node]:
    """The ops that lead from an input, through nothing but `updates`, to the copy back into it."""
    results = [node.meta.get("val") for node in graph.find_nodes(op="output")[0].all_input_nodes]
    returned = {each.untyped_storage() for each in results if isinstance(each, torch.Tensor)}
    found: set[Node] = set()
    for copy in graph.find_nodes(op="call_function", target=aten.copy_.default):
        chain, node = [], copy.args[1]
        while node.target in updates and node.meta["val"].untyped_storage() not in returned:
            chain.append(node)
            node = node.args[0]
        if node is copy.args[0]:
            found.update(chain)
    return found


@PATCHES.add("torch._inductor.fx_passes.reinplace.inplaceable_ops")
def preferred(only_inputs: bool = False) -> AbstractContextManager[Any]:
    """Makes Inductor update an input in place wherever that is safe. A copy of the whole input
    would race with work that the program's own ops do not race with."""
    # Importing Inductor takes seconds, which a graph that writes no input should not pay.
    from torch._inductor.fx_passes import reinplace

    table = reinplace.inplaceable_ops
    # Asked at the pass's first question, before it has changed the graph.
    updates_of_inputs = functools.cache(lambda graph: _updates_of_inputs(graph, table))

    def entry(in_place: Any, otherwise: Callable[[Node], bool]) -> Any:
        return reinplace.InplaceableOp(
            in_place,
            0,
            lambda node: (
                node in updates_of_inputs(node.graph) or (not only_inputs and otherwise(node))
            ),
        )

    entries: dict[Any, Any] = {
        op: entry(in_place, lambda _: False) for op, in_place in _IN_PLACE.items()
    }
    for op in (
        reinplace._generalized_scatter,
        aten.index_put.default,
        aten._unsafe_index_put.default,
    ):
        entries[op] = entry(table[op].inplace_op, table[op].extra_check)
    return mock.patch.dict(table, entries)


def restore(module: torch.fx.GraphModule) -> tuple[int, ...]:
    """Runs Inductor's pass on another backend's graph. Returns the places of the written inputs."""
    inputs = module.graph.find_nodes(op="placeholder")
    copies = module.graph.find_nodes(op="call_function", target=aten.copy_.default)
    written = tuple(inputs.index(copy.args[0]) for copy in copies if copy.args[0] in inputs)
    if written:
        from torch._inductor.virtualized import V

        fake_mode = inputs[written[0]].meta["val"].fake_mode
        with V.set_fake_mode(fake_mode), fake_mode, preferred(only_inputs=True):
            dynamo.reinplace(module)
        module.recompile()
    return written
