"""Teaches Dynamo the device: its interface, its scopes, and which of its functions are constant."""

from __future__ import annotations

import functools
import os
import types
from typing import Any

import torch
from torch._dynamo import device_interface, trace_rules, variables
from torch._dynamo.variables.ctx_manager import ContextWrappingVariable, NullContextVariable

from foothill import _C, npu
from foothill._compat import dynamo, versions
from foothill.compiler.guard import install_npu_deterministic_level_guard
from foothill.npu import determinism
from foothill.npu.npugraph_ex import scope


class _Interface(device_interface.DeviceInterface):
    """What Dynamo and Inductor call to manage the device."""

    device = npu.device
    Event = npu.Event
    Stream = npu.Stream

    @staticmethod
    def get_raw_stream(device_idx: int) -> int:
        return npu.current_stream(device_idx).npu_stream

    class Worker(device_interface.DeviceInterface.Worker):
        set_device = staticmethod(npu.set_device)
        current_device = staticmethod(_C._npu_getDevice)

        @staticmethod
        def get_device_properties(device: Any = None) -> Any:
            # Inductor's kernels run on the host. It asks before it forks, too, and that must not
            # be what initialises the device.
            return types.SimpleNamespace(multi_processor_count=os.cpu_count())

    current_device = staticmethod(npu.current_device)
    set_device = staticmethod(npu.set_device)
    device_count = staticmethod(npu.device_count)
    is_available = staticmethod(npu.is_available)
    stream = staticmethod(npu.stream)
    current_stream = staticmethod(npu.current_stream)
    set_stream = staticmethod(npu.set_stream)
    synchronize = staticmethod(npu.synchronize)
    is_bf16_supported = staticmethod(npu.is_bf16_supported)
    memory_allocated = staticmethod(npu.memory_allocated)

    @staticmethod
    def get_compute_capability(device: Any = None) -> int:
        return npu.get_soc_version()


class _Scope(ContextWrappingVariable):
    """Enters the real scope while Dynamo traces its body, and leaves the two calls in the graph."""

    def enter(self, tx: Any) -> Any:
        (level,) = self.target_values
        if not hasattr(tx.output, "guards_npu_level"):
            # Now, while the level is still the one that the frame began with.
            install_npu_deterministic_level_guard()
            tx.output.guards_npu_level = True
        depth = _C.enter_deterministic_scope(level)
        self.set_cleanup_hook(tx, lambda: _C.leave_deterministic_scopes(depth))
        self.node = tx.output.create_node(
            "call_function", _C.enter_deterministic_scope, (level,), {}
        )
        return variables.ConstantVariable.create(None)

    def exit(self, tx: Any, *args: Any) -> Any:
        tx.output.create_node("call_function", _C.leave_deterministic_scopes, (self.node,), {})
        return super().exit(tx, *args)

    def module_name(self) -> str:
        return scope.__name__

    def fn_name(self) -> str:
        return scope.deterministic.__name__


class _Deterministic(variables.UserFunctionVariable):
    """Traces a call of `scope.deterministic`."""

    def call_function(self, tx: Any, args: Any, kwargs: Any) -> Any:
        (level,) = list(args) + list(kwargs.values())
        value = torch._dynamo.utils.guard_if_dyn(level)
        return _Scope([determinism.checked_level(value)])


class _LimitCores(variables.UserFunctionVariable):
    """Traces `scope.limit_core_num` as nothing, since it has no effect on the emulator."""

    def call_function(self, tx: Any, args: Any, kwargs: Any) -> Any:
        return NullContextVariable()


class _CurrentLevel(variables.UserFunctionVariable):
    """Traces a query of the level as a constant, under a guard."""

    def call_function(self, tx: Any, args: Any, kwargs: Any) -> Any:
        if not hasattr(tx.output, "guards_npu_level"):
            install_npu_deterministic_level_guard()
        return variables.ConstantVariable.create(_C.deterministic_level())


def _call_as(function: Any, tx: Any, card: torch.device) -> Any:
    argument = variables.ConstantVariable.create(card)
    return variables.TorchInGraphFunctionVariable(function).call_function(tx, [argument], {})


def _card(device: Any) -> torch.device:
    given = None if device is None else device.as_python_constant()
    return torch.device("npu", npu._get_device_index(given, optional=True))


def _trace_current_stream(_self: Any, tx: Any, device: Any = None) -> Any:
    stream = _call_as(torch.accelerator.current_stream, tx, _card(device))
    if stream.device == _card(device):
        return stream
    # Dynamo knows only the current card's stream. Tracing into the function breaks the graph.
    function: Any = npu.current_stream
    return variables.UserFunctionVariable(function).call_function(tx, [device], {})


def _trace_synchronize(_self: Any, tx: Any, device: Any = None) -> Any:
    return _call_as(torch.accelerator.synchronize, tx, _card(device))


def _trace_stream(_self: Any, _tx: Any, stream: Any) -> Any:
    stream = stream.realize()
    if isinstance(stream, variables.ConstantVariable) and stream.value is None:
        return NullContextVariable()
    return dynamo.stream_context(stream)


_STREAM_HANDLERS = {
    npu.current_stream: _trace_current_stream,
    npu.stream: _trace_stream,
    npu.synchronize: _trace_synchronize,
}


def _add_stream_handlers() -> None:
    """These functions get the same rule as CUDA's, and differ only in their handlers. A program may
    bind `torch.cuda`'s names to them, and Dynamo refuses two rules for one function."""
    in_graph: Any = variables.TorchInGraphFunctionVariable
    stock = in_graph._get_handlers
    in_graph._get_handlers = staticmethod(functools.cache(lambda: stock() | _STREAM_HANDLERS))
    variables.UserDefinedClassVariable._in_graph_classes().update((npu.Stream, npu.Event))


def register() -> None:
    """Adds the device's interface and its tracing rules to Dynamo's tables."""
    device_interface.register_interface_for_device("npu", _Interface)
    for marker in (_C.enter_deterministic_scope, _C.leave_deterministic_scopes):
        torch.fx.node.has_side_effect(marker)
    rules: dict[Any, type] = {
        scope.deterministic: _Deterministic,
        scope.limit_core_num: _LimitCores,
        determinism._get_deterministic_level: _CurrentLevel,
    }
    if versions.has("traced_streams"):
        rules |= dict.fromkeys(_STREAM_HANDLERS, variables.TorchInGraphFunctionVariable)
        _add_stream_handlers()
    trace_rules.torch_name_rule_map.append(
        {f"{function.__module__}.{function.__name__}": rule for function, rule in rules.items()}
    )
    trace_rules.get_torch_obj_rule_map.cache_clear()
    # In a graph it would run once, when AOTAutograd traces it, and then never again.
    torch._dynamo.decorators.skip(npu.set_stream)
    for constant in (npu.is_available, npu.device_count, npu.is_bf16_supported):
        torch._dynamo.assume_constant_result(constant)
