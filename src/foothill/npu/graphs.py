"""The vendor's API for capturing device work and replaying it."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Mapping, Sequence

import torch

from foothill import _C
from foothill.npu import devices, memory, streams
from foothill.npu.lifecycle import init

Pool = tuple[int, int]

# By `capture_error_mode`: whether another thread's wait for the whole card invalidates a capture.
_AFFECTS_ALL_THREADS = {"default": True, "global": True, "thread_local": False, "relaxed": False}


class NPUGraph:
    """Device work, recorded once and replayed on the same addresses."""

    def __init__(self) -> None:
        init()
        self._graph = _C.Graph()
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

    def pool(self) -> Pool:
        """The id of the graph's memory pool, for another capture to share."""
        return self._graph.pool()

    def register_generator_state(self, generator: torch.Generator) -> None:
        """Does nothing, as on a card: a generator joins a capture when an op first uses it."""

    def update(self, cpu_update_input: Sequence[Mapping[str, object]]) -> None:
        """Gives new host arguments to the ops that `auto_dispatch_capture=True` recorded.

        A card records only its inference attention ops in that way. Foothill has none of them, so
        there is never an op to update, and this only checks the call.
        """
        # Source: Ascend/pytorch, torch_npu/npu/graphs.py.
        if not self.auto_dispatch_capture:
            raise RuntimeError(
                "The current graph configuration does not support update,"
                "Try to capture by setting auto_dispatch_capture=True during capture"
            )
        if len(cpu_update_input) > 1:  # One element stands for all the ops.
            raise RuntimeError(
                "Currently, there are 0 operators that need to be updated by capture, and there "
                f"are only {len(cpu_update_input)} elements in the incoming cpu_update_input list"
            )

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


def is_current_stream_capturing() -> bool:
    """Whether the current stream is being recorded. Does not initialise the device."""
    return _C.is_initialized() and _C.is_capturing()
