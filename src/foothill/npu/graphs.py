"""The vendor's graph API, over PyTorch's accelerator graph."""

from __future__ import annotations

import contextlib
import functools
import os
from typing import Any

import torch

from foothill import _C
from foothill.npu import devices, memory, streams
from foothill.npu.lifecycle import init

Pool = tuple[int, int]


class NPUGraph:
    """Device work, recorded once and replayed on the same addresses."""

    def __init__(self) -> None:
        init()
        self._graph: Any = torch.accelerator.Graph()

    def capture_begin(self, pool: Pool | None = None, capture_error_mode: str = "global") -> None:
        """Starts to record the current stream, which must not be the default one."""
        self._graph.graph_pool = pool
        self._graph.capture_error_mode = capture_error_mode
        self._graph.capture_begin()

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
        first, second = self._graph.pool()
        return first, second

    def update(self, cpu_update_input: object) -> None:
        """Not implemented. On a card, it gives new host arguments to the recorded fused ops."""
        raise NotImplementedError(
            "foothill does not implement NPUGraph.update, nor the fused ops that it updates"
        )

    def debug_dump(self, debug_path: str | os.PathLike[str]) -> None:
        """Writes the recorded ops, and their streams, as JSON."""
        self._graph.debug_dump(os.fspath(debug_path))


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
    return _C.is_initialized() and bool(streams.current_stream().is_capturing())
