"""Runs a compiled graph by capturing it once and replaying it."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from foothill import npu

Boxed = Callable[[list[Any]], Sequence[Any]]

_MAX_RECORDINGS = 16


def _without_broadcast(tensor: Tensor) -> Tensor:
    """A view with each broadcast dimension cut to 1, so that `copy_` can write it."""
    sizes = [
        n if step else min(n, 1) for n, step in zip(tensor.shape, tensor.stride(), strict=True)
    ]
    return tensor.detach().as_strided(sizes, tensor.stride())


def _view_like(storage: torch.UntypedStorage, like: Tensor, shift: int = 0) -> Tensor:
    """A tensor over `storage` with the layout of `like`, moved by `shift` bytes."""
    offset = like.storage_offset() + shift // like.itemsize
    return like.new_empty(0).set_(storage, offset, like.shape, like.stride())


class _Recording:
    """One capture. Callers never see its memory: inputs are copied in, and results out."""

    def __init__(self, replayer: Replayer, inputs: list[Any]) -> None:
        self.copies = {
            index: value.new_empty_strided(value.shape, value.stride())
            for index, value in enumerate(inputs)
            if isinstance(value, Tensor) and not replayer.stays_in_place(index, value)
        }
        fixed = [self.copies.get(index, value) for index, value in enumerate(inputs)]
        self.graph = npu.NPUGraph()
        with npu.stream(replayer.stream):
            self.graph.capture_begin(replayer.pool, "thread_local")
            try:
                self.outputs = replayer.function(list(fixed))
            except BaseException:
                self.graph.reset()
                raise
            self.graph.capture_end()
        # A result that is a view of an input must be one of the caller's input, too.
        self.viewed = {
            value.untyped_storage()._cdata: (index, value.storage_offset())
            for index, value in enumerate(fixed)
            if isinstance(value, Tensor) and not (replayer.reuses_inputs and index in self.copies)
        }

    def __call__(self, inputs: list[Any]) -> list[Any]:
        for index, copy in self.copies.items():
            _without_broadcast(copy).copy_(_without_broadcast(inputs[index]))
        self.graph.replay()
        clones: dict[int, torch.UntypedStorage] = {}
        return [self._result(output, inputs, clones) for output in self.outputs]

    def _result(self, output: Any, inputs: list[Any], clones: dict[int, Any]) -> Any:
        if not isinstance(output, Tensor):
            return output
        storage = output.untyped_storage()
        if storage._cdata in self.viewed:
            index, captured_offset = self.viewed[storage._cdata]
            given = inputs[index]
            shift = (given.storage_offset() - captured_offset) * given.itemsize
            return _view_like(given.untyped_storage(), output, shift)
        if storage._cdata not in clones:
            clones[storage._cdata] = storage.clone()
        return _view_like(clones[storage._cdata], output)


class Replayer:
    """Wraps a function of a list of inputs. For each set of shapes, the first call runs it, the
    second captures it, and that and the later ones replay it."""

    def __init__(
        self,
        function: Boxed,
        device: int,
        mutated: Collection[int] = (),
        reuses_inputs: bool = False,
    ) -> None:
        """With `reuses_inputs`, the function may keep its results in the memory of its inputs."""
        self.function, self.mutated, self.reuses_inputs = function, mutated, reuses_inputs
        self._boxed_call = True  # On the instance, where `functools.wraps` finds it.
        self.stream = npu.Stream(device, priority=-1)
        self.pool = npu.graph_pool_handle()
        self._recordings: dict[Hashable, _Recording | None] = {}
        self._last_replay = npu.Event()
        self._can_capture = True
        self._lock = threading.RLock()

    def stays_in_place(self, index: int, tensor: Tensor) -> bool:
        """Whether a recording uses this input at its own address, and not a copy."""
        is_static = isinstance(tensor, torch.nn.Parameter) or hasattr(
            tensor, "_dynamo_static_input_type"
        )
        return is_static or index in self.mutated

    def __call__(self, inputs: list[Any]) -> Sequence[Any]:
        """Runs the function on `inputs`, and may empty that list, as AOTAutograd expects."""
        if self._can_capture and not npu.is_current_stream_capturing():
            with self._lock:
                if recording := self._recording_for(inputs):
                    # Callers on different streams share the recordings' memory.
                    stream = npu.current_stream(self.stream.device)
                    stream.wait_event(self._last_replay)
                    outputs = recording(inputs)
                    self._last_replay.record(stream)
                    inputs.clear()
                    return outputs
        return self.function(inputs)

    def _recording_for(self, inputs: list[Any]) -> _Recording | None:
        key = (npu._get_deterministic_level(), *map(self._describe, enumerate(inputs)))
        if key not in self._recordings:
            if len(self._recordings) == _MAX_RECORDINGS:
                del self._recordings[next(iter(self._recordings))]
            self._recordings[key] = None
        elif self._recordings[key] is None:
            try:
                self._recordings[key] = _Recording(self, inputs)
            except RuntimeError as error:
                self._can_capture = False
                message = f"foothill: this compiled graph runs without capture. {error}"
                warnings.warn(message, stacklevel=2)
        return self._recordings[key]

    def _describe(self, numbered: tuple[int, Any]) -> Hashable:
        index, value = numbered
        if not isinstance(value, Tensor):
            return value  # type: ignore[no-any-return]
        address = value.data_ptr() if self.stays_in_place(index, value) else None
        return value.shape, value.stride(), address


def only_card(graph: torch.fx.Graph) -> int | None:
    """The card that all of a graph's tensors are on. A graph without one cannot be captured."""
    used = devices_in(graph)
    return used.pop().index if [device.type for device in used] == ["npu"] else None


def devices_in(graph: torch.fx.Graph) -> set[torch.device]:
    """The devices of all of a graph's tensors."""
    return devices_of(graph.nodes)


def devices_of(nodes: Iterable[torch.fx.Node]) -> set[torch.device]:
    """The devices of the tensors that these nodes make."""
    values = [node.meta.get("val", node.meta.get("example_value")) for node in nodes]
    return {
        leaf.device for leaf in torch.utils._pytree.tree_leaves(values) if isinstance(leaf, Tensor)
    }
