"""The device's tasks in PyTorch's own profiler, for `ProfilerActivity.NPU`."""

from __future__ import annotations

import gzip
import json
from pathlib import Path
from typing import Any

import torch
from torch.autograd.profiler_util import FunctionEvent

from foothill import _C
from foothill.profiler import chrome
from foothill.profiler.warn_only import warn

Task = tuple[int, str, int, int, int, int]


class DeviceProfile(torch.autograd.profiler.profile):
    """What `torch.autograd.profiler.profile(use_device="npu")` makes, as `torch.profiler` does."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # PyTorch records the host alone, and needs no plugin for that.
        for_host: dict[str, Any] = kwargs | {"use_device": None, "use_cpu": True}
        super().__init__(*args, **for_host)
        self.use_device = "npu"
        self._shows_host = kwargs.get("use_cpu", True)
        self._is_tracing = False
        self._tasks: list[Task] = []

    def _start_trace(self) -> None:
        super()._start_trace()  # type: ignore[no-untyped-call]
        self._tasks, self._is_tracing = [], _C.start_trace([], True)
        if not self._is_tracing:
            warn("The device's tasks are not recorded: another profile is running.")

    def __exit__(self, *exception: Any) -> Any:
        try:
            if self._is_tracing:
                torch.accelerator.synchronize()
        finally:
            if self._is_tracing:
                self._is_tracing, self._tasks = False, _C.stop_trace()[0]
            result = super().__exit__(*exception)  # type: ignore[no-untyped-call]
        return result

    def _parse_kineto_results(self, result: Any, *args: Any, **kwargs: Any) -> Any:
        events = super()._parse_kineto_results(result, *args, **kwargs) if self._shows_host else []
        return _with_tasks(events, self._tasks, result.trace_start_ns())

    def export_chrome_trace(self, path: str, *args: Any, **kwargs: Any) -> None:
        """Writes PyTorch's trace, with a row for each stream."""
        super().export_chrome_trace(path, *args, **kwargs)  # type: ignore[no-untyped-call]
        _add_rows(Path(path), self._tasks, self._shows_host)


def _with_tasks(events: list[Any], tasks: list[Task], trace_start: int) -> list[Any]:
    """The host's events without the markers, and an event for each task. Its op gets the time."""
    kept, submitters = [], {}
    open_ops: dict[int, list[Any]] = {}
    for event in sorted(events, key=lambda each: (each.time_range.start, -each.time_range.end)):
        around = open_ops.setdefault(event.thread, [])
        while around and around[-1].time_range.end < event.time_range.end:
            around.pop()
        if event.name.startswith(_C.TASK_MARKER):  # See Note [Task markers].
            submitters[int(event.name.removeprefix(_C.TASK_MARKER))] = (
                around[-1] if around else None
            )
            continue
        kept.append(event)
        if not event.is_async and not getattr(event, "is_python_function", False):
            around.append(event)
    first_id = max((event.id for event in events), default=0) + 1
    for identity, (number, name, device, stream, start, end) in enumerate(tasks, first_id):
        if op := submitters.get(number):
            op.append_kernel(name, device, (end - start) / 1000)
        kept.append(
            FunctionEvent(
                id=identity,
                name=name,
                trace_name=name,
                thread=0,
                start_us=(start - trace_start) / 1000,
                end_us=(end - trace_start) / 1000,
                stack=[],
                input_shapes=[],
                use_device="npu",
                device_type=torch._C._autograd.DeviceType.PrivateUse1,
                device_index=device,
                device_resource_id=stream,
            )
        )
    return sorted(kept, key=lambda each: (each.time_range.start, -each.time_range.end))


def _add_rows(path: Path, tasks: list[Task], shows_host: bool) -> None:
    """Rewrites PyTorch's trace with a row for each stream, and an arrow to each task."""
    data = path.read_bytes()
    is_packed = data.startswith(b"\x1f\x8b")
    trace = json.loads(gzip.decompress(data) if is_packed else data)
    kept, markers = [], {}
    for event in trace["traceEvents"]:
        if str(event.get("name")).startswith(_C.TASK_MARKER):
            markers[int(event["name"].removeprefix(_C.TASK_MARKER))] = event
        elif shows_host or event.get("ph") == "M":
            kept.append(event)
    base = trace.get("baseTimeNanoseconds", 0)
    for device, stream in sorted({task[2:4] for task in tasks}):
        kept += chrome.stream_row_names(device, stream)
    for number, name, device, stream, start, end in tasks:
        place = {"pid": chrome.card_pid(0, device), "tid": stream, "ts": (start - base) / 1000}
        span = {"ph": "X", "cat": "kernel", "name": name, "dur": (end - start) / 1000}
        kept.append(span | place | {"args": {"device": device, "stream": stream}})
        if shows_host and (marker := markers.get(number)):
            arrow = {"name": "torch_to_npu", "cat": "async_npu", "id": number, "bp": "e"}
            kept.append({"ph": "s", **arrow, **{key: marker[key] for key in place}})
            kept.append({"ph": "f", **arrow, **place})
    data = json.dumps(trace | {"traceEvents": kept}).encode()
    path.write_bytes(gzip.compress(data) if is_packed else data)
