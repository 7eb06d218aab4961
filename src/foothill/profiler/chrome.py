"""A recording in Chrome's trace event format, with a row for each stream."""

from __future__ import annotations

import dataclasses
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from foothill.profiler.recording import Marker, Op, Recording

Event = dict[str, Any]

# A card shows as a process. Linux has no process id as high as this.
_PID_STRIDE = 1 << 22


class _Row(NamedTuple):
    pid: int
    number: int
    name: str
    lane: int = 0


@dataclasses.dataclass
class _Span:
    name: str
    category: str
    row: _Row
    start: int
    end: int | None
    args: dict[str, Any]


def write(recording: Recording, path: Path) -> None:
    """Writes the trace, for Perfetto or chrome://tracing."""
    with path.open("w") as file:
        file.write("[\n")
        for index, event in enumerate(_events(recording)):
            file.write((",\n" if index else "") + json.dumps(event))
        file.write("\n]\n")


def _events(recording: Recording) -> Iterator[Event]:
    host = recording.pid
    calls = [
        _Span(name, "python_function", _thread_row(host, thread, " Python"), start, end, {})
        for name, thread, start, end, _ in recording.calls
    ]
    ops = [
        _Span(op.name, "cpu_op", _thread_row(host, op.thread), op.start, op.end, _inputs(op))
        for op in recording.ops
    ]
    tasks = [
        _Span(name, "kernel", _stream_row(host, device, stream), start, end, {"Stream Id": stream})
        for name, device, stream, start, end, _ in recording.tasks
    ]
    spans = [*calls, *ops, *tasks, *(_marker_span(host, note) for note in recording.notes)]
    spans.sort(key=lambda span: (span.start, -(span.end or span.start)))
    _spread_over_lanes(spans)
    tids = {row: tid for tid, row in enumerate(sorted({span.row for span in spans}), start=1)}

    def beginning(span: _Span) -> Event:
        return {"pid": span.row.pid, "tid": tids[span.row], "ts": recording.timestamp(span.start)}

    cards = {card_pid(host, record.device) for record in recording.memory}
    yield from _describe_processes(host, cards | {row.pid for row in tids})
    for row, tid in tids.items():
        yield _metadata("thread_name", row.pid, tid, name=row.name)
        yield _metadata("thread_sort_index", row.pid, tid, sort_index=tid)
    for span in spans:
        event = {"name": span.name, "cat": span.category, **beginning(span), "args": span.args}
        if span.end is None:
            yield {"ph": "i", "s": "t", **event}
        else:
            yield {"ph": "X", "dur": (span.end - span.start) / 1000, **event}
    for number, (task, span) in enumerate(zip(recording.tasks, tasks, strict=True)):
        if task.op is not None:
            arrow = {"name": "torch_to_npu", "cat": "async_npu", "id": number, "bp": "e"}
            yield {"ph": "s", **arrow, **beginning(ops[task.op])}
            yield {"ph": "f", **arrow, **beginning(span)}
    for device, time, allocated, reserved in recording.memory:
        where = {"pid": card_pid(host, device), "tid": 0, "ts": recording.timestamp(time)}
        for name, size in (("Allocated", allocated), ("Reserved", reserved)):
            yield {"ph": "C", "name": name, **where, "args": {"bytes": size}}


def card_pid(host: int, device: int) -> int:
    """The process that a card shows as, beside the process `host`."""
    return host + (1 + device) * _PID_STRIDE


def stream_row_names(device: int, stream: int) -> list[Event]:
    """The events that name a stream's row in PyTorch's own trace."""
    pid = card_pid(0, device)
    return [
        _metadata("process_name", pid, 0, name=f"NPU {device}"),
        _metadata("thread_name", pid, stream, name=f"Stream {stream}"),
    ]


def _thread_row(host: int, thread: int, suffix: str = "") -> _Row:
    return _Row(host, thread, f"Thread {thread}{suffix}")


def _stream_row(host: int, device: int, stream: int, suffix: str = "") -> _Row:
    return _Row(card_pid(host, device), stream, f"Stream {stream}{suffix}")


def _inputs(op: Op) -> dict[str, Any]:
    known = {"Input Dims": op.shapes, "Input type": op.dtypes, "flops": op.flops}
    return {name: value for name, value in known.items() if value}


def _marker_span(host: int, note: Marker) -> _Span:
    suffix = f" mstx {note.domain}"
    if note.device is None or note.stream is None:
        row = _thread_row(host, note.thread, suffix)
    else:
        row = _stream_row(host, note.device, note.stream, suffix)
    return _Span(note.message, "mstx", row, note.start, note.end, {"domain": note.domain})


def _spread_over_lanes(spans: list[_Span]) -> None:
    """Viewers drop a span that overlaps another without nesting, so it gets a further row."""
    open_ends: defaultdict[_Row, list[int]] = defaultdict(list)
    for span in spans:
        while span.end is not None:
            ends = open_ends[span.row]
            while ends and ends[-1] <= span.start:
                ends.pop()
            if not ends or span.end <= ends[-1]:
                ends.append(span.end)
                break
            span.row = span.row._replace(lane=span.row.lane + 1)


def _describe_processes(host: int, pids: set[int]) -> Iterator[Event]:
    for pid in sorted(pids):
        place = pid // _PID_STRIDE
        name, label = ("Ascend Hardware", f"NPU {place - 1}") if place else ("Python", "CPU")
        if place and len(pids - {host}) > 1:  # Perfetto does not show labels.
            name = f"{name} ({label})"
        yield _metadata("process_name", pid, 0, name=name)
        yield _metadata("process_labels", pid, 0, labels=label)
        yield _metadata("process_sort_index", pid, 0, sort_index=place)


def _metadata(kind: str, pid: int, tid: int, **args: object) -> Event:
    return {"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": args}
