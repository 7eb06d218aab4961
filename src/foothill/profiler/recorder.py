"""Records the host with PyTorch's profiler, and the device with the runtime's trace."""

from __future__ import annotations

import dataclasses
import enum
import os
import time
from collections import defaultdict
from typing import Any

import torch

from foothill import _C
from foothill.npu.devices import synchronize
from foothill.npu.mstx import encoded
from foothill.profiler.experimental_config import ProfilerLevel, _ExperimentalConfig
from foothill.profiler.recording import Marker, MemorySample, Op, PythonCall, Recording, Task

# PyTorch gives this one id to all threads that sleep through a profile, and mixes their stacks.
_NO_THREAD = 2**64 - 1


class ProfilerActivity(enum.Enum):
    """What a profile records: the host's ops, or the device's tasks."""

    CPU = 0
    NPU = 1


# What else `profile` takes for an activity. `transfer_to_npu` adds PyTorch's own.
ACTIVITY_ALIASES: dict[object, ProfilerActivity] = {}


def supported_activities() -> set[ProfilerActivity]:
    """Both activities, CPU and NPU."""
    return set(ProfilerActivity)


@dataclasses.dataclass(frozen=True)
class Settings:
    """The arguments of `profile` that say what to record, once checked."""

    activities: set[ProfilerActivity]
    record_shapes: bool
    profile_memory: bool
    with_stack: bool
    with_flops: bool
    with_modules: bool
    config: _ExperimentalConfig


class Recorder:
    """Records from its creation until `finish`, which the same thread must call."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._start = time.time_ns()
        self._host = None
        if ProfilerActivity.CPU in settings.activities:
            if torch._C._autograd._profiler_enabled():
                raise RuntimeError("another profile is running")
            self._host = torch.autograd.profiler.profile(
                use_kineto=True,
                record_shapes=settings.record_shapes,
                with_stack=settings.with_stack or settings.with_modules,
                with_flops=settings.with_flops,
            )
        if not _C.start_trace(*_domains_to_keep(settings.config)):
            raise RuntimeError("another profile is running")
        if self._host is not None:
            self._host.__enter__()

    def finish(self) -> Recording:
        """Stops, and returns what was recorded. If the device is recorded, waits for it first."""
        settings = self._settings
        on_device = ProfilerActivity.NPU in settings.activities
        try:
            if on_device:
                synchronize()  # The vendor's does, so a program may rely on it.
        finally:
            tasks, notes, memory = _C.stop_trace()
            if self._host is not None:
                self._host.__exit__(None, None, None)
        results = self._host and self._host.kineto_results
        events = results.events() if results else []
        calls, ops, submitters = _split_events(events, only_modules=not settings.with_stack)
        if not on_device or settings.config.level == ProfilerLevel.Level_none:
            tasks = []
        distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        return Recording(
            pid=os.getpid(),
            rank=torch.distributed.get_rank() if distributed else None,
            start=self._start,
            export_types=settings.config.export_type,
            calls=calls,
            ops=ops,
            tasks=[
                Task(name, device, stream, start, end, submitters.get(number))
                for number, name, device, stream, start, end in tasks
            ],
            notes=[Marker(*note) for note in notes],
            memory=[MemorySample(*level) for level in memory] if settings.profile_memory else [],
        )


def _domains_to_keep(config: _ExperimentalConfig) -> tuple[list[bytes], bool]:
    """A list of domains, and whether to keep those or all others."""
    if not config.tx_enabled:
        return [], True
    listed = config.included_domains or config.excluded_domains
    return [encoded(domain) for domain in listed], bool(config.included_domains)


class _Nesting:
    """Finds what is around a span, for spans that come in order of their start."""

    def __init__(self) -> None:
        self._open: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)

    def around(self, thread: int, start: int, end: int) -> int | None:
        stack = self._open[thread]
        while stack and stack[-1][1] < start:
            stack.pop()
        return next((index for index, until in reversed(stack) if until >= end), None)

    def enter(self, index: int, thread: int, end: int) -> None:
        self._open[thread].append((index, end))


def _split_events(
    events: list[Any], only_modules: bool
) -> tuple[list[PythonCall], list[Op], dict[int, int | None]]:
    """The Python calls, the ops, and by a task's number the op that submitted it.

    Calls and ops nest apart: a `record_function` block outlives the call that opens it.
    """
    calls: list[PythonCall] = []
    ops: list[Op] = []
    submitters = {}
    open_calls, open_ops = _Nesting(), _Nesting()
    for event in sorted(events, key=lambda event: (event.start_ns(), -event.end_ns())):
        name, thread, start = event.name(), event.start_thread_id(), event.start_ns()
        span = thread, start, end = thread, start, max(start, event.end_ns())
        if event.is_python_function():
            if thread != _NO_THREAD and (not only_modules or name.startswith("nn.Module: ")):
                calls.append(PythonCall(name, *span, open_calls.around(*span)))
                open_calls.enter(len(calls) - 1, thread, end)
        elif name.startswith(_C.TASK_MARKER):  # See Note [Task markers].
            submitters[int(name.removeprefix(_C.TASK_MARKER))] = open_ops.around(*span)
        else:
            inputs = event.shapes(), event.dtypes(), event.flops()
            ops.append(Op(name, *span, open_ops.around(*span), open_calls.around(*span), *inputs))
            open_ops.enter(len(ops) - 1, thread, end)
    return calls, ops, submitters
