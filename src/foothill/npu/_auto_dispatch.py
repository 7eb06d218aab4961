"""`auto_dispatch_capture=True`: a task group and an external event for each inference attention op.

Source: Ascend/pytorch, torch_npu/npu/graphs.py and torch_npu/npu/_npugraph_handlers.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from foothill import _C
from foothill.npu import devices, streams

_UPDATABLE_OPS = frozenset(
    {
        "npu::npu_fused_infer_attention_score",
        "npu::npu_fused_infer_attention_score_v2",
        "npu::npu_multi_head_latent_attention",
        "npu::_npu_paged_attention",
        "atb::npu_multi_head_latent_attention",
        "atb::_npu_paged_attention",
    }
)


class _Call(NamedTuple):
    """A captured call, in the form that repeats it into the same outputs."""

    op: Any
    arguments: dict[str, Any]
    group: _C._NPUTaskGroupHandle
    event: streams.ExternalEvent


@functools.cache
def _update_stream(index: int) -> streams.Stream:
    return streams.Stream(index)


def _without_owning(value: object) -> object:
    on_card = isinstance(value, torch.Tensor) and value.device.type == "npu"
    return _C._weak_ref_tensor(value) if on_card else copy.deepcopy(value)  # type: ignore[arg-type]


def _with_outputs(op: Any, results: Any) -> tuple[Any, dict[str, Any]]:
    """The overload of `op` that writes into `results`, and the arguments that hand them to it."""
    if op._schema.is_mutable:
        return op, {}
    op = op.overloadpacket.out
    names = [argument.name for argument in op._schema.arguments if argument.is_out]
    if isinstance(results, tuple) and len(names) > 1:
        return op, dict(zip(names, results, strict=True))
    return op, {names[0]: list(results) if isinstance(results, tuple) else results}


class AutoDispatch(TorchDispatchMode):
    """Active during a capture, and keeps what `NPUGraph.update` needs."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._calls: list[_Call] = []

    @classmethod
    def is_infra_mode(cls) -> bool:
        """Lets compiled code run under this mode."""
        return True

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op._schema.name not in _UPDATABLE_OPS:
            return op(*args, **kwargs)
        stream, event = streams.current_stream(), streams.ExternalEvent()
        event.wait(stream)
        _C._graph_task_group_begin(stream)
        results = op(*args, **kwargs)
        group = _C._graph_task_group_end(stream)
        names = (argument.name for argument in op._schema.arguments)
        repeat, outputs = _with_outputs(op, results)
        arguments = dict(zip(names, args, strict=False)) | kwargs | outputs
        self._calls.append(_Call(repeat, tree_map(_without_owning, arguments), group, event))
        return results

    def update(self, changes: Sequence[Mapping[str, object]]) -> None:
        """Repeats each call with its changes, which stay, and lets one replay pass it."""
        if len(changes) == 1:
            changes = [changes[0]] * len(self._calls)
        if len(changes) != len(self._calls):
            raise RuntimeError(
                f"Currently, there are {len(self._calls)} operators that need to be updated by "
                f"capture, and there are only {len(changes)} elements in the incoming "
                "cpu_update_input list"
            )
        stream = _update_stream(devices.current_device())
        with streams.stream(stream):
            for call, change in zip(self._calls, changes, strict=True):
                # As on a card, only an argument that the captured call was given can change.
                call.arguments.update({k: v for k, v in change.items() if k in call.arguments})
                _C._graph_task_update_begin(stream, call.group)
                try:
                    call.op(**call.arguments)
                finally:
                    _C._graph_task_update_end(stream)
                call.event.record(stream)
