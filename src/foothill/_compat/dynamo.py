"""The private parts of Dynamo and Inductor that Foothill uses, on every version of PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from foothill._compat import versions

_TORCH = versions.installed()

# What the subgraphs of a traced autograd function take before their tensors: once, its `ctx`.
FUNCTION_CONTEXT: tuple[None, ...] = () if _TORCH >= (2, 11) else (None,)


def disable_compiler(function: Callable[..., Any], reason: str) -> Any:
    """`torch.compiler.disable`, with the reason that a graph break shows where it can."""
    if _TORCH >= (2, 8):
        return torch.compiler.disable(function, reason=reason)
    return torch.compiler.disable(function)


def add_lambda_guard(
    builder: Any, guard: torch._guards.Guard, holds: Callable[[Any], bool], reasons: list[str]
) -> None:
    """Makes the frame's compiled code valid only while `holds` is true."""
    stack = (guard.user_stack,) if _TORCH >= (2, 11) else ()
    builder.guard_manager.root.add_lambda_guard(holds, reasons, *stack)


def reinplace(module: torch.fx.GraphModule) -> None:
    """Runs the pass of Inductor's that turns functional ops back into in-place ones."""
    from torch._inductor.fx_passes import reinplace
    from torch._inductor.fx_utils import FakeTensorUpdater

    run: Any = reinplace.reinplace_inplaceable_ops
    updated: Any = module if _TORCH >= (2, 13) else module.graph
    if _TORCH >= (2, 9):
        run(FakeTensorUpdater(updated), module.graph)
    else:
        run(module.graph)


def external_object(index: int) -> Any:
    """A stream or an event that the running graph knows by its index. Needs `traced_streams`."""
    from torch._dynamo.graph_bytecode_inputs import get_external_object_by_index

    return get_external_object_by_index(index)


def stream_context(stream: Any) -> Any:
    """Dynamo's variable for a `with` block on a stream. Needs `traced_streams`."""
    from torch._dynamo.variables.streams import StreamContextVariable

    class Unbroken(StreamContextVariable):
        def supports_graph_breaks(self) -> bool:
            return False  # The code between two graphs would run on the wrong stream.

    return Unbroken(stream)


def size_hint(size: torch.SymInt) -> int:
    """A symbolic size's value in the call that is being compiled, or a guess if data decides it."""
    if _TORCH >= (2, 12):
        from torch.fx.experimental.symbolic_shapes import optimization_hint  # Loads sympy.

        return optimization_hint(size)
    if size.node.hint is not None:
        return int(size.node.hint)
    # The same value for every unknown symbol, so that sizes which must agree still do.
    shape_env = size.node.shape_env
    expression = size.node.expr.xreplace(shape_env.var_to_val)
    ranges = {symbol: shape_env.var_to_range[symbol] for symbol in expression.free_symbols}
    return int(expression.xreplace({s: min(max(2, r.lower), r.upper) for s, r in ranges.items()}))
