"""The vendor's torch.compile backends. Both kinds run AOTAutograd's graphs op by op."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.backends import registry


def _compile(
    module: torch.fx.GraphModule, inputs: Sequence[Any], *, replay: bool, **keywords: Any
) -> Callable[..., Any]:
    """Compiles a graph, for replay if `replay`. Of the options, only `force_eager` counts."""
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch._aot_autograd.utils import make_boxed_func

    from foothill.compiler import in_place, levels, limits, recomputed_random, streams
    from foothill.compiler.replay import Replayer, only_card

    if streams.are_used(module):
        return streams.as_traced(module)
    if (keywords.get("options") or {}).get("force_eager"):
        return module.forward  # Tracing it once more would take most of vLLM's start.

    def run(graph: torch.fx.GraphModule, _inputs: Sequence[Any]) -> Any:
        written = in_place.restore(graph)
        needs_the_host = recomputed_random.adapt(graph)
        function = limits.exempt(make_boxed_func(graph.forward))
        card = only_card(graph.graph) if replay and not needs_the_host else None
        return function if card is None else Replayer(function, card, written)

    check_backward = limits.check(module, inputs)
    with levels.compiling({}) as decompositions:
        compiled = aot_autograd(
            fw_compiler=run, decompositions=decompositions, keep_inference_input_mutations=True
        )(module, inputs)
    return check_backward(compiled)


def register() -> None:
    """Adds the backends to Dynamo's registry."""
    for name, replay in (("npu", False), ("npugraph_ex", True), ("npugraphs", True)):
        backend = functools.partial(_compile, replay=replay)
        backend.__name__ = name  # type: ignore[attr-defined]
        registry.register_backend(backend, name)
