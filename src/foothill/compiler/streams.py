"""Graphs that use streams or events. They run as Dynamo traced them, op by op.

Dynamo only notes each node's stream, and AOTAutograd and Inductor would move ops between the waits
that order them. Either would give races that the program does not have.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule, Node

from foothill import npu
from foothill._compat import dynamo, versions


def _stream_index(node: Node) -> int | None:
    """The place of the node's stream among the objects that Dynamo hands to the graph."""
    return node.meta.get("custom", {}).get("stream")  # type: ignore[no-any-return]


def are_used(module: object) -> bool:
    """Whether a graph from Dynamo switches streams, or orders them."""
    if not (isinstance(module, GraphModule) and versions.has("traced_streams")):
        return False
    return any(
        _stream_index(node) is not None or str(node.target).startswith("streams.")
        for node in module.graph.nodes
    )


class _OnTheirStreams(torch.fx.Interpreter):
    def run_node(self, n: Node) -> Any:
        index = _stream_index(n)
        with npu.stream(None if index is None else dynamo.external_object(index)):
            return super().run_node(n)


def as_traced(module: GraphModule) -> Callable[..., Any]:
    """A function that runs each node of the graph on its stream."""

    def run(*inputs: Any) -> Any:
        # A value stays until the end, as a variable does: another stream may still be using it.
        return _OnTheirStreams(module, garbage_collect_values=False).run(*inputs)

    return run
