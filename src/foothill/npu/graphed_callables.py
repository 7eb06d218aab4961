"""Functions and modules whose forward and backward are replays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from foothill.npu import devices, graphs


class _Graphed:
    """One callable's two graphs, and the fixed tensors that they read and write."""

    def __init__(self, function: Callable[..., Any], samples: Sequence[Any], unused: bool) -> None:
        self.function, self.samples, self.allow_unused = function, samples, unused
        self.arguments: list[Tensor] = pytree.tree_leaves(samples)
        if not all(isinstance(argument, Tensor) for argument in self.arguments):
            raise TypeError("sample_args may hold only tensors")
        self.parameters: list[Tensor] = []
        if isinstance(function, torch.nn.Module):
            if function._forward_hooks or function._forward_pre_hooks or function._backward_hooks:
                raise RuntimeError("register a module's hooks after make_graphed_callables")
            if any(buffer.requires_grad for buffer in function.buffers()):
                raise RuntimeError("the buffers of a graphed module must have requires_grad=False")
            self.parameters = list(function.parameters())
        self.inputs = self.arguments + self.parameters
        self.forward_graph, self.backward_graph = graphs.NPUGraph(), graphs.NPUGraph()

    def forward(self) -> None:
        self.outputs, self.structure = pytree.tree_flatten(self.function(*self.samples))

    def prepare_backward(self) -> None:
        self.cotangents = [
            torch.zeros_like(output) if output.requires_grad else None for output in self.outputs
        ]

    def backward(self) -> None:
        outputs = [output for output in self.outputs if output.requires_grad]
        wanted = [tensor for tensor in self.inputs if tensor.requires_grad]
        given = [cotangent for cotangent in self.cotangents if cotangent is not None]
        found = iter(
            torch.autograd.grad(outputs, wanted, given, allow_unused=self.allow_unused)
            if outputs
            else []
        )
        self.gradients = [next(found, None) if x.requires_grad else None for x in self.inputs]
        # Their autograd graph would tie the parameters' gradients to the stream of this capture.
        self.outputs = [output.detach() for output in self.outputs]

    def __call__(self, *arguments: Any) -> Any:
        given = pytree.tree_leaves(arguments)
        shapes = [[tuple(x.shape) for x in tensors] for tensors in (self.arguments, given)]
        if shapes[0] != shapes[1]:
            raise RuntimeError(
                f"the graph was captured for shapes {shapes[0]}, but got {shapes[1]}"
            )
        return pytree.tree_unflatten(_Replay.apply(self, *given, *self.parameters), self.structure)  # type: ignore[no-untyped-call]


def _copy_into(fixed: Sequence[Tensor | None], given: Sequence[Tensor]) -> None:
    for target, source in zip(fixed, given, strict=False):
        if target is not None and target.data_ptr() != source.data_ptr():
            target.copy_(source)


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graphed: _Graphed, *inputs: Tensor) -> tuple[Tensor, ...]:
        ctx.graphed = graphed
        _copy_into(graphed.arguments, inputs)
        graphed.forward_graph.replay()
        return tuple(output.detach() for output in graphed.outputs)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        graphed: _Graphed = ctx.graphed
        _copy_into(graphed.cotangents, cotangents)
        graphed.backward_graph.replay()
        return None, *(None if found is None else found.detach() for found in graphed.gradients)


def _replacement_for(graphed: _Graphed) -> Callable[..., Any]:
    """What the caller gets back: the graphed function, or the module with a new `forward`."""
    module = graphed.function
    if not isinstance(module, torch.nn.Module):
        return graphed
    eager, training = module.forward, module.training

    def forward(*arguments: Any) -> Any:
        return (graphed if module.training == training else eager)(*arguments)

    module.forward = forward
    return module


def make_graphed_callables(
    callables: Any,
    sample_args: Any,
    num_warmup_iters: int = 3,
    allow_unused_input: bool = False,
    pool: graphs.Pool | None = None,
) -> Any:
    """Graphs one callable, or a tuple of them in the order in which they run.

    A module keeps its identity, and runs eagerly in the other of training and eval mode. As on a
    card, results and gradients live in the graph's memory, and the next replay overwrites them.
    """
    if torch.is_autocast_enabled("npu") and torch.is_autocast_cache_enabled():
        raise RuntimeError("make_graphed_callables needs autocast with cache_enabled=False")
    several = isinstance(callables, tuple)
    pairs = zip(callables, sample_args, strict=True) if several else [(callables, sample_args)]
    chain = [_Graphed(function, samples, allow_unused_input) for function, samples in pairs]

    devices.synchronize()
    for graphed in chain:
        for _ in range(num_warmup_iters):
            graphed.forward()
            graphed.prepare_backward()
            graphed.backward()

    # One pool is safe because the graphs are captured in the order in which they will replay.
    pool = graphs.graph_pool_handle() if pool is None else pool
    for graphed in chain:
        with graphs.graph(graphed.forward_graph, pool):
            graphed.forward()
    for graphed in reversed(chain):
        graphed.prepare_backward()
        with graphs.graph(graphed.backward_graph, pool):
            graphed.backward()

    results = tuple(_replacement_for(graphed) for graphed in chain)
    return results if several else results[0]
