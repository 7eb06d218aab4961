"""The vendor's API for capturing device work and replaying it."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Mapping, Sequence

import torch

from foothill import _C
from foothill.npu import _super_kernel, devices, memory, streams
from foothill.npu._auto_dispatch import AutoDispatch
from foothill.npu.lifecycle import init

Pool = tuple[int, int]

# By `capture_error_mode`: whether another thread's wait for the whole card invalidates a capture.
_AFFECTS_ALL_THREADS = {"default": True, "global": True, "thread_local": False, "relaxed": False}


class NPUGraph:
    """Device work, recorded once and replayed on the same addresses."""

    def __init__(self) -> None:
        init()
        self._graph = _C.Graph()
        self._auto_dispatch = AutoDispatch()
        self.auto_dispatch_capture = False

    def capture_begin(self, pool: Pool | None = None, capture_error_mode: str = "global") -> None:
        """Starts to record the current stream, which must not be the default one."""
        if capture_error_mode not in _AFFECTS_ALL_THREADS:
            raise RuntimeError(
                "Unknown capture error mode. Expected `global`, `thread_local`, or `relaxed`, "
                f"got {capture_error_mode}"
            )
        self._graph.capture_begin(pool or (0, 0), _AFFECTS_ALL_THREADS[capture_error_mode])

    def capture_end(self) -> None:
        """Ends the recording. Every stream that joined the capture must have joined back."""
        self._graph.capture_end()

    def replay(self) -> None:
        """Runs the recorded work on the current stream."""
        self._graph.replay()

    def reset(self) -> None:
        """Drops the recording, or abandons a capture in progress."""
        self._graph.reset()
        self._auto_dispatch = AutoDispatch()

    def pool(self) -> Pool:
        """The id of the graph's memory pool, for another capture to share."""
        return self._graph.pool()

    def register_generator_state(self, generator: torch.Generator) -> None:
        """Does nothing, as on a card: a generator joins a capture when an op first uses it."""

    def update(self, cpu_update_input: Sequence[Mapping[str, object]]) -> None:
        """Gives new host arguments to the attention ops of an `auto_dispatch_capture=True` graph.

        It takes a dict for each op, or one for all. Each replay needs one call, before or after it.
        """
        if not self.auto_dispatch_capture:
            raise RuntimeError(
                "The current graph configuration does not support update,"
                "Try to capture by setting auto_dispatch_capture=True during capture"
            )
        self._auto_dispatch.update(cpu_update_input)

    def super_kernel_optimize(
        self, optimize_options: object = None, debug_options: object = None
    ) -> None:
        """Only checks the options. A card would fuse kernels, which changes no result."""
        given = {"optimize_options": optimize_options, "debug_options": debug_options}
        options = {name: value for name, value in given.items() if value is not None}
        for fault in _super_kernel.faults("option", options, _super_kernel.OPTIONS):
            _C.refuse("NPUGraph.super_kernel_optimize", fault)

    def debug_dump(self, debug_path: str | os.PathLike[str]) -> None:
        """Writes the recorded ops, and their streams, as JSON."""
        self._graph.debug_dump(os.fsencode(debug_path))


@functools.cache
def _capture_stream(index: int) -> streams.Stream:
    """One per card: graphs that share a pool share its blocks only on the same stream."""
    return streams.Stream(index)


class graph:
    """Captures a `with` block, on a side stream, after synchronising and emptying the cache."""

    def __init__(
        self,
        npu_graph: NPUGraph,
        pool: Pool | None = None,
        stream: torch.Stream | None = None,
        auto_dispatch_capture: bool = False,
        capture_error_mode: str = "global",
    ) -> None:
        self.npu_graph = npu_graph
        npu_graph.auto_dispatch_capture = auto_dispatch_capture
        self.pool = pool
        self.capture_stream = stream or _capture_stream(devices.current_device())
        self.capture_error_mode = capture_error_mode

    def __enter__(self) -> None:
        devices.synchronize()
        memory.empty_cache()
        with contextlib.ExitStack() as stack:
            stack.enter_context(streams.stream(self.capture_stream))
            if self.npu_graph.auto_dispatch_capture:
                stack.enter_context(self.npu_graph._auto_dispatch)
            self.npu_graph.capture_begin(self.pool, self.capture_error_mode)
            self._on_stream = stack.pop_all()

    def __exit__(self, error_type: object, *rest: object) -> None:
        with self._on_stream:
            if error_type is None:
                self.npu_graph.capture_end()
            else:
                self.npu_graph.reset()  # Half a graph is of no use, and its error says more.


def graph_pool_handle() -> Pool:
    """The id of a new memory pool, for several captures to share."""
    return _C.new_pool_id()


def graph_task_group_begin(stream: torch.Stream) -> None:
    """Starts a group of the ops that are captured from the stream, for a later update."""
    _C._graph_task_group_begin(stream)


def graph_task_group_end(stream: torch.Stream) -> _C._NPUTaskGroupHandle:
    """Ends the group, and returns its handle for `graph_task_update_begin`."""
    return _C._graph_task_group_end(stream)


def graph_task_update_begin(stream: torch.Stream, handle: _C._NPUTaskGroupHandle) -> None:
    """From here on, the stream's ops do not run. They are to replace those of the group."""
    _C._graph_task_update_begin(stream, handle)


def graph_task_update_end(stream: torch.Stream) -> None:
    """Replaces the group's ops, in the stream's order. Both must be equally many."""
    _C._graph_task_update_end(stream)


def super_kernel_scope_begin(scope_name: str | None = None) -> None:
    """Has no effect. On a card it starts a range of kernels that may be fused."""
    _check_scope_name(scope_name)


def super_kernel_scope_end(scope_name: str | None = None) -> None:
    """Has no effect. On a card it ends that range."""
    _check_scope_name(scope_name)


def _check_scope_name(name: str | None) -> None:
    if name is not None and not name.strip():
        raise RuntimeError("scope_name should be None or a non-empty string.")


def is_current_stream_capturing() -> bool:
    """Whether the current stream is being recorded. Does not initialise the device."""
    return _C.is_initialized() and _C.is_capturing()
