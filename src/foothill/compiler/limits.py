"""Gives compiled code the verdicts on the chip's limits that it would get eagerly.

A compiler fuses and decomposes ops, so what runs is not what the program asked for. Hence the
program's own ops are checked in a `Trial`, and the compiled graph is exempt.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from foothill import _C
from foothill._base import limit_checks
from foothill.compiler.trial import Trial


def exempt(function: Callable[[list[Any]], Any]) -> Callable[[list[Any]], Any]:
    """Wraps a compiled graph, so that its ops are not checked against the chip's limits."""

    def call(inputs: list[Any]) -> Any:
        previous = _C.set_check_depth(limit_checks.SUSPENDED)  # Faster than a `with` block.
        try:
            return function(inputs)
        finally:
            _C.set_check_depth(previous)

    call._boxed_call = True  # type: ignore[attr-defined]
    return call


def check(module: torch.nn.Module, inputs: Sequence[Any]) -> Callable[[Any], Callable[..., Any]]:
    """Checks a graph's forward pass now, before a compiler changes the graph.

    Returns a decorator for the compiled function, which checks backward if and when that runs.
    """
    if _C.limits_enforced() and isinstance(module, torch.fx.GraphModule):
        return _BackwardCheck(Trial(module, inputs)).watch
    return lambda compiled: compiled


class _BackwardCheck:
    """Checks the backward of each output of a graph, the first time that it gets a gradient."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._unchecked = {i for i, output in enumerate(trial.outputs) if _node_of(output)}

    def watch(self, compiled: Any) -> Any:
        if not (self._unchecked and callable(compiled)):
            return compiled

        @functools.wraps(compiled)
        def call(*args: Any) -> Any:
            results = compiled(*args)
            if self._unchecked:
                self._add_hooks(tree_leaves(results))
            return results

        # `wraps` has copied this, and Dynamo would follow it past the wrapper.
        vars(call).pop("_torchdynamo_orig_callable", None)
        return call

    def _add_hooks(self, outputs: list[Any]) -> None:
        # By autograd node, and then by output: the place of its gradient among the node's.
        places: dict[Any, dict[int, int]] = {}
        for index in tuple(self._unchecked):
            if node := _node_of(outputs[index]):
                places.setdefault(node, {})[index] = outputs[index].output_nr
        for node, of_node in places.items():
            node.register_prehook(functools.partial(self._before_backward, of_node))

    def _before_backward(self, places: dict[int, int], gradients: Sequence[Any]) -> None:
        if torch.compiler.is_compiling():  # Compiled autograd, whose graph gets its own trial.
            return
        due = [i for i, at in places.items() if i in self._unchecked and gradients[at] is not None]
        if due:
            self._trial.backward(due)
            self._unchecked.difference_update(due)  # Afterwards, so that a refusal repeats.


def _node_of(output: object) -> Any:
    return output.grad_fn if isinstance(output, torch.Tensor) else None
