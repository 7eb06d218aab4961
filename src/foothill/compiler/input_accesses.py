"""Which bytes of its inputs a graph under Inductor touches, for the race checker.

Only an input can be in use on another stream, so only there does it matter which part a kernel
touches. A part that is a view is known when the graph is compiled. One that indices select is not,
so an op that indexes an input is left out of the fused kernels, and runs as it does in eager code.
"""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch._inductor import inductor_prims, ir, lowering
from torch._inductor.virtualized import V
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from foothill.compiler import in_place

aten = torch.ops.aten

# The others, such as index_select and index_copy_, have become these by now.
_INDEXED_READS = (aten.index.Tensor, aten.gather.default, aten.embedding.default)
_PUTS = (aten.index_put_.default, inductor_prims._unsafe_index_put_)
_SCATTERS = tuple(in_place.SCATTERS.values())


class InputAccesses:
    """The views of a graph's inputs that its fused kernels read and write, as fake tensors."""

    def __init__(self, graph: torch.fx.Graph) -> None:
        self.parts: dict[tuple[Node, bool], list[torch.Tensor]] = collections.defaultdict(list)
        """By the input's placeholder, and whether they are written."""
        self.eager: set[Node] = set()
        """The ops that index an input."""
        self._views: dict[Any, tuple[Node, Any]] = {}
        for node in graph.nodes:
            if node.op == "placeholder" and _is_on_card(node):
                self._views[node] = node, node.meta["val"]
            elif node.op == "call_function" and not self._follow_view(node):
                self._add_uses(node)

    def _follow_view(self, node: Node) -> bool:
        """If the node only makes a view of an input, remembers that view."""
        is_view = getattr(node.target, "is_view", False) or node.target is operator.getitem
        if not is_view or node.args[0] not in self._views:
            return False
        placeholder, base = self._views[node.args[0]]
        # Not the node's own fake value, which is out of date after an op has been made in-place.
        args, kwargs = torch.fx.map_arg((node.args[1:], node.kwargs), lambda used: used.meta["val"])
        with placeholder.meta["val"].fake_mode:
            view = node.target(base, *args, **kwargs)  # type: ignore[operator]
        storage = placeholder.meta["val"].untyped_storage()
        if any(each.untyped_storage() is not storage for each in tree_leaves(view)):
            return False  # A reshape that has to copy.
        self._views[node] = placeholder, view
        return True

    def _add_uses(self, node: Node) -> None:
        if not any(isinstance(leaf, torch.Tensor) for leaf in tree_leaves(node.meta.get("val"))):
            return  # It only asks for a size.
        first = node.args[0] if node.args and isinstance(node.args[0], Node) else None
        schema = getattr(node.target, "_schema", None)
        writes = bool(first and schema and schema.arguments[0].is_write)
        if first is not None and first in self._views:
            if node.target is aten.copy_.default and self._is_same(first, node.args[1]):
                return  # What is left of a copy back into an input that is now updated in place.
            if _indexes(node):
                self.eager.add(node)
            else:
                self._add(first, writes)
            if writes:
                self._views[node] = self._views[first]
        for used in tree_leaves((node.args[1:] if first else node.args, node.kwargs)):
            if isinstance(used, Node) and used in self._views:
                self._add(used, False)

    def _is_same(self, node: Node, other: Any) -> bool:
        return other in self._views and self._views[other][1] is self._views[node][1]

    def _add(self, node: Node, written: bool) -> None:
        placeholder, view = self._views[node]
        self.parts[placeholder, written] += tree_leaves(view)


def _is_on_card(node: Node) -> bool:
    value = node.meta.get("val")
    return isinstance(value, torch.Tensor) and value.device.type == "npu"


def _indexes(node: Node) -> bool:
    """Whether it indexes its first argument by position. A mask would make the host wait."""
    if node.target not in _INDEXED_READS + _PUTS + _SCATTERS:
        return False
    indices = node.args[2] if isinstance(node.args[1], int) else node.args[1]  # After a dimension.
    return all(
        _is_on_card(index) and index.meta["val"].dtype in (torch.int32, torch.int64)
        for index in tree_leaves(indices)
        if index is not None
    )


def of_current_graph() -> InputAccesses:
    """The accesses of the graph that Inductor is compiling."""
    graph: Any = V.graph
    if not hasattr(graph, "npu_input_accesses"):
        graph.npu_input_accesses = InputAccesses(graph.graph)
    accesses: InputAccesses = graph.npu_input_accesses
    return accesses


def leave_indexed_ops_unfused() -> None:
    """Makes Inductor call the eager kernel for an op that indexes an input on npu."""

    def choose(eager: Callable[..., Any], fused: Callable[..., Any]) -> Callable[..., Any]:
        def lower(*args: Any, **kwargs: Any) -> Any:
            node = V.graph.current_node
            is_eager = _is_on_card(node) and node in of_current_graph().eager
            return (eager if is_eager else fused)(*args, **kwargs)

        return lower

    def put(self: Any, indices: Any, values: Any, accumulate: bool = False) -> Any:
        return lowering.index_put_fallback(self, indices, values, accumulate)

    def scatter(
        op: Any, self: Any, dim: int, index: Any, src: Any, reduce: Any = None, **options: Any
    ) -> Any:
        ir.ScatterFallback(op, self, dim, index, src, reduce=reduce, **options)
        return self

    for op in _INDEXED_READS:
        eager = lowering.fallback_handler(op, add_to_fallback_set=False)
        lowering.lowerings[op] = choose(eager, lowering.lowerings[op])
    for op in _PUTS:
        lowering.lowerings[op] = choose(put, lowering.lowerings[op])
    for op in _SCATTERS:
        lowering.lowerings[op] = choose(functools.partial(scatter, op), lowering.lowerings[op])
