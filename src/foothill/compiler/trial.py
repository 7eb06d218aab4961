"""Runs Dynamo's graph on fake tensors, op by op as eager code would, for the limits to be checked.

Nothing is computed or allocated, and the program's own tensors are not touched.
"""

from __future__ import annotations

import contextlib
import functools
import operator
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._dynamo.utils import _disable_saved_tensors_hooks_during_tracing
from torch._subclasses import fake_tensor
from torch.amp.autocast_mode import _enter_autocast, _exit_autocast
from torch.autograd.grad_mode import _enter_inference_mode, _exit_inference_mode
from torch.fx import GraphModule, Node
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map

from foothill import _C
from foothill._base import limit_checks
from foothill._base.errors import LimitError, LimitWarning
from foothill._compat.dynamo import FUNCTION_CONTEXT, size_hint

# The calls by which a graph enters a context, and those by which it leaves one.
_CONTEXTS: dict[Any, Callable[..., Any]] = {
    _enter_autocast: torch.autocast,
    _enter_inference_mode: torch.inference_mode,
}
_CONTEXT_EXITS = (_exit_autocast, _exit_inference_mode)
# Higher-order ops that just call their subgraph, and where its arguments start among theirs.
_SUBGRAPH_CALLS = {"wrap": 1, "tag_activation_checkpoint": 1, "invoke_subgraph": 2}
# An op raises these if its result depends on values. It has been checked by then.
_NEEDS_VALUES = (fake_tensor.DataDependentOutputException, fake_tensor.DynamicOutputShapeException)
# The card has no kernel for these. Eager code runs the in-place op on a copy, and is checked there.
_CHECKED_AS = {
    torch.ops.aten.masked_fill.Scalar: torch.ops.aten.masked_fill_.Scalar,
    torch.ops.aten.masked_fill.Tensor: torch.ops.aten.masked_fill_.Tensor,
    torch.ops.aten.masked_scatter.default: torch.ops.aten.masked_scatter_.default,
}
# Autograd nodes that run other ops on a fake tensor than on a real one. They go unchecked.
_OTHER_FORMULA_WHEN_FAKE = {"CumprodBackward0", "ProdBackward0", "ProdBackward1", "SgnBackward0"}
# These wrap and unwrap tensors for vmap and its kin, and launch nothing.
_TRANSFORMS = ("torch._functorch.", "torch._C._functorch")


class Trial:
    """One graph's run. Forward runs at once, and `backward` can follow at any later time."""

    def __init__(self, module: GraphModule, inputs: Sequence[Any]) -> None:
        self._fake_mode = fake_tensor.FakeTensorMode()
        self._leaves: list[torch.Tensor] = []
        self._has_warned = False
        self.outputs: list[Any] = []
        with self._checking(), self._warning_on_failure("a graph"):
            self.outputs = tree_leaves(self.run(module, tree_map(self._fake, inputs)))

    def backward(self, indices: Sequence[int]) -> None:
        """Checks the ops that a backward pass from these outputs would run."""
        outputs = [self.outputs[index] for index in indices]
        with self._checking(), self._warning_on_failure("a backward pass"):
            with limit_checks.suspended():
                gradients = [torch.empty_like(output) for output in outputs]
            torch.autograd.grad(
                outputs, self._leaves, gradients, retain_graph=True, allow_unused=True
            )

    def run(self, module: GraphModule, inputs: Sequence[Any] = ()) -> Any:
        """Runs a graph or subgraph. Dynamo's examples stand for any inputs that are not given."""
        placeholders = module.graph.find_nodes(op="placeholder")
        values: dict[Node, Any] = dict(zip(placeholders, inputs, strict=False))
        with contextlib.ExitStack() as contexts:
            for node in module.graph.nodes:
                if node in values:
                    continue
                args, kwargs = torch.fx.map_arg((node.args, node.kwargs), values.__getitem__)
                if node.op == "output":
                    return args[0]
                if node.op == "get_attr" and _is_subgraph(module, node):
                    values[node] = module.get_submodule(node.target)
                elif node.target in _CONTEXTS:
                    values[node] = contexts.enter_context(contextlib.ExitStack())
                    values[node].enter_context(_CONTEXTS[node.target](*args))
                elif node.target in _CONTEXT_EXITS and isinstance(args[0], contextlib.ExitStack):
                    args[0].close()
                    values[node] = None
                elif node.target is torch._C._set_grad_enabled:
                    values[node] = node.target(*args)
                else:
                    values[node] = self._evaluate(node, args, kwargs)

    def _evaluate(self, node: Node, args: Any, kwargs: Any) -> Any:
        """The node's result. If it cannot be run, Dynamo's example of it, with no gradient."""
        if isinstance(node.target, torch._ops.HigherOrderOperator):
            if (result := self._call_subgraphs(node.target.name(), args, kwargs)) is not None:
                return result
        elif _is_op(node):
            file, line = _source_of(node)
            with self._warning_on_failure(f"the call at {file}:{line}"):
                result = _call_at(
                    file, line, functools.partial(_function_of(node), *args, **kwargs)
                )
                if all(map(_is_plain, tree_leaves(result))):
                    return result
        return tree_map(_concrete, node.meta.get("example_value"))

    def _call_subgraphs(self, op: str, args: Any, kwargs: Any) -> Any:
        """The result of a higher-order op, or None if its subgraphs can only be tried apart."""
        if op in _SUBGRAPH_CALLS:
            return self.run(args[0], args[_SUBGRAPH_CALLS[op] :])
        if op == "autograd_function_apply":
            return _CustomFunction.apply(self, kwargs["non_differentiable_idx"], *args)  # type: ignore[no-untyped-call]
        for subgraph in tree_leaves((args, kwargs)):
            if isinstance(subgraph, GraphModule):
                with torch.no_grad():
                    self.run(subgraph)
        return None

    def _fake(self, value: Any) -> Any:
        """A stand-in for an input of the graph, which needs a gradient if that does."""
        fake = _concrete(value)
        if not (isinstance(value, torch.Tensor) and value.requires_grad):
            return fake
        self._leaves.append(fake.requires_grad_())
        with limit_checks.suspended():
            return fake if value.is_leaf else fake.clone()  # A leaf cannot be written in place.

    @contextlib.contextmanager
    def _checking(self) -> Iterator[None]:
        """Checks fake ops in the block, apart from the program's own modes and hooks."""
        with (
            _disable_current_modes(),
            _disable_saved_tensors_hooks_during_tracing(),
            torch.set_grad_enabled(torch.is_grad_enabled()),  # The graph may leave it changed.
            torch.autograd.set_detect_anomaly(False),
            torch.autograd.set_multithreading_enabled(False),
            self._fake_mode,
            limit_checks.including_fake_tensors(),
            _CheckEachOp(),  # type: ignore[no-untyped-call]
        ):
            yield

    @contextlib.contextmanager
    def _warning_on_failure(self, what: str) -> Iterator[None]:
        """A trial that fails must not stop a valid program, nor pass for a check."""
        try:
            yield
        except (LimitError, LimitWarning):
            raise
        except _NEEDS_VALUES:
            pass
        except Exception as error:
            _C.note_unjudged("they could not be tried on fake tensors under torch.compile")
            if not self._has_warned:
                self._has_warned = True
                warnings.warn(
                    f"foothill: under torch.compile, {what} could not be checked against the "
                    f"chip's limits. Run it eagerly to check it. {type(error).__name__}: {error}",
                    stacklevel=1,
                )


class _CustomFunction(torch.autograd.Function):
    """A program's own autograd function, which Dynamo has traced into two subgraphs."""

    @staticmethod
    def forward(
        ctx: Any, trial: Trial, constant: list[int], fwd: GraphModule, bwd: GraphModule, *args: Any
    ) -> Any:
        outputs, saved = trial.run(fwd, (*FUNCTION_CONTEXT, *args))
        ctx.run_backward = lambda gradients: trial.run(bwd, (*FUNCTION_CONTEXT, *gradients, *saved))
        ctx.mark_non_differentiable(*(tree_leaves(outputs)[index] for index in constant))
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        return None, None, None, None, *ctx.run_backward(gradients)


class _CheckEachOp(TorchDispatchMode):
    """Does for a fake op the check that the device's kernel does for a real one."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.namespace != "prim" and any(map(_is_on_card, tree_leaves((args, kwargs)))):
            node = torch._C._current_autograd_node()
            if node is None or node.name() not in _OTHER_FORMULA_WHEN_FAKE:
                _check_op(_CHECKED_AS.get(func, func)._schema, args, kwargs)
        with limit_checks.suspended():
            return func(*args, **kwargs)


def _check_op(schema: torch.FunctionSchema, args: Any, kwargs: dict[str, Any]) -> None:
    with limit_checks.including_fake_tensors() as outer:
        if outer != limit_checks.SUSPENDED:
            # Inside an op that a card decomposes too, the format is not the program's choice.
            is_own = outer == limit_checks.FAKE_TENSORS_TOO
            _C.check_traced_call(schema.name, schema.overload_name, args, kwargs, is_own)


def _is_on_card(value: object) -> bool:
    device = value.device if isinstance(value, torch.Tensor) else value
    return isinstance(device, torch.device) and device.type == "npu"


def _is_plain(value: object) -> bool:
    """False for a tensor subclass, such as a DTensor, which the trial keeps out."""
    return type(value) is fake_tensor.FakeTensor or not isinstance(value, torch.Tensor)


def _is_subgraph(module: GraphModule, node: Node) -> bool:
    return isinstance(operator.attrgetter(str(node.target))(module), GraphModule)


def _is_op(node: Node) -> bool:
    """Whether it makes or writes tensors. Other calls may have real effects, as on streams."""
    if node.op not in ("call_function", "call_method"):
        return False
    if str(getattr(node.target, "__module__", "")).startswith(_TRANSFORMS):
        return False
    if node.op == "call_method" and not hasattr(torch.Tensor, str(node.target)):
        return False  # A subclass's own, such as DTensor's `to_local`.
    name = getattr(node.target, "__name__", "")
    results = tree_leaves(node.meta.get("example_value"))
    makes_tensors = any(isinstance(result, torch.Tensor) for result in results)
    return makes_tensors or name == "setitem" or name.startswith("_foreach_")


def _function_of(node: Node) -> Any:
    return getattr(torch.Tensor, node.target) if isinstance(node.target, str) else node.target


def _concrete(value: Any) -> Any:
    """A new fake tensor like this one, or a symbol's value in the call that is being compiled."""
    if isinstance(value, torch.Tensor):
        size, stride = (list(map(_concrete, each)) for each in (value.shape, value.stride()))
        with limit_checks.suspended():
            return torch.empty_strided(size, stride, dtype=value.dtype, device=value.device)
    if isinstance(value, torch.SymInt):
        return size_hint(value)
    if isinstance(value, torch.SymFloat | torch.SymBool):
        hint = value.node.hint  # None if it comes from a tensor's values. Then any will do.
        return value.node.pytype(1) if hint is None else hint
    return value


def _source_of(node: Node) -> tuple[str, int]:
    """The innermost line outside PyTorch that the node was traced from."""
    frames = re.findall(r'^ *File "(.*)", line (\d+)', node.stack_trace or "", re.MULTILINE)
    own = [(file, int(line)) for file, line in frames if not file.startswith(torch.__path__[0])]
    return own[-1] if own else ("<compiled>", 1)


def _call_at(file: str, line: int, call: Callable[[], object]) -> Any:
    """Calls from a frame that has this file and line, which a finding then names."""
    return eval(compile("call()", file, "eval").replace(co_firstlineno=line), {"call": call})
