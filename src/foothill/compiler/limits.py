"""Holds a graph against the chip's limits before it is compiled, since its ops may be fused away.

The compiled graph is then exempt: it is made of ops that the user never asked for.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.amp.autocast_mode import _enter_autocast, _exit_autocast
from torch.fx.experimental.symbolic_shapes import optimization_hint
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map

from foothill import _C
from foothill._base import limit_checks
from foothill._base.errors import LimitError, LimitWarning

_CHANNELS_LAST = (torch.channels_last, torch.channels_last_3d)


def exempt(function: Callable[[list[Any]], Any]) -> Callable[[list[Any]], Any]:
    """Wraps a compiled graph, so that its ops are not checked against the chip's limits."""

    def call(inputs: list[Any]) -> Any:
        previous = _C.set_standing(limit_checks.SUSPENDED)  # A `with` costs a microsecond more.
        try:
            return function(inputs)
        finally:
            _C.set_standing(previous)

    call._boxed_call = True  # type: ignore[attr-defined]
    return call


class _Judging(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, schema = kwargs or {}, func._schema
        values = [*args, *(kwargs.get(each.name) for each in schema.arguments[len(args) :])]
        tensors = [
            (index, leaf)
            for index, value in enumerate(values)
            for leaf in tree_leaves(value)
            if isinstance(leaf, torch.Tensor)
        ]
        with limit_checks.suspended():
            result = func(*args, **kwargs)
        if func.namespace != "prim" and any(map(_is_on_card, tree_leaves((values, result)))):
            channels_last = kwargs.get("memory_format") in _CHANNELS_LAST
            _C.judge(schema.name, schema.overload_name, tensors, channels_last)
        return result


def _is_on_card(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.device.type == "npu"


def judge(module: torch.nn.Module) -> None:
    """Tries each call of Dynamo's graph, and of its subgraphs, on fake tensors of its own."""
    if not _C.limits_enforced():
        return
    with _disable_current_modes(), FakeTensorMode(), torch.no_grad():
        for graph in module.modules():
            if isinstance(graph, torch.fx.GraphModule):
                _judge_nodes(graph.graph)


def _judge_nodes(graph: torch.fx.Graph) -> None:
    with contextlib.ExitStack() as everything:
        autocasts: dict[Any, contextlib.ExitStack] = {}
        for node in graph.nodes:
            if node.target is _enter_autocast:
                autocasts[node] = everything.enter_context(contextlib.ExitStack())
                autocasts[node].enter_context(torch.autocast(*node.args))
            elif node.target is _exit_autocast and node.args[0] in autocasts:
                autocasts[node.args[0]].close()
            elif _is_an_op(node):
                try:
                    _try(node)
                except (LimitError, LimitWarning):
                    raise
                except Exception:  # Such as a shape that depends on data. The call goes unjudged.
                    continue


def _is_an_op(node: torch.fx.Node) -> bool:
    results = tree_leaves(node.meta.get("example_value"))
    return (
        node.op in ("call_function", "call_method")
        and not isinstance(node.target, torch._ops.HigherOrderOperator)
        and any(isinstance(result, torch.Tensor) for result in results)
    )


def _try(node: torch.fx.Node) -> None:
    args, kwargs = torch.fx.map_arg(
        (node.args, node.kwargs), lambda used: tree_map(_concrete, used.meta["example_value"])
    )
    function = getattr(torch.Tensor, node.target) if isinstance(node.target, str) else node.target
    with limit_checks.including_fake_tensors(), _Judging():  # type: ignore[no-untyped-call]
        _call_from(node.stack_trace or "", functools.partial(function, *args, **kwargs))


def _concrete(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        size, stride = (list(map(_concrete, each)) for each in (value.shape, value.stride()))
        with limit_checks.suspended():
            return torch.empty_strided(size, stride, dtype=value.dtype, device=value.device)
    if isinstance(value, torch.SymInt):
        return optimization_hint(value)
    return value.node.hint if isinstance(value, torch.SymFloat | torch.SymBool) else value


def _call_from(stack_trace: str, call: Callable[[], object]) -> None:
    """Calls from a frame that has the file and line of the traced code, for findings to name."""
    file, line = "<compiled>", "1"
    for place in re.findall(r'^ *File "(.*)", line (\d+)', stack_trace, re.MULTILINE):
        if not place[0].startswith(torch.__path__[0]):
            file, line = place
    exec(compile("call()", file, "exec").replace(co_firstlineno=int(line)), {"call": call})
