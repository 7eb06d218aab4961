"""A recording as CSV files, with those of the vendor's columns that have a value here."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from foothill.profiler.recording import Op, Recording, microseconds

Row = dict[str, object]


def write(recording: Recording, folder: Path) -> None:
    """Writes the tables. As with the vendor's profiler, one without rows gets no file."""
    tables = {
        "kernel_details.csv": list(_kernels(recording)),
        "operator_details.csv": list(_operators(recording)),
        "memory_record.csv": list(_memory(recording)),
    }
    for name, rows in tables.items():
        if rows:
            with (folder / name).open("w", newline="", encoding="utf-8") as file:
                writer = csv.DictWriter(file, list(rows[0]))
                writer.writeheader()
                writer.writerows(rows)


def write_stacks(recording: Recording, path: Path, on_device: bool) -> None:
    """Collapsed stacks for a flame graph: on each line the frames, then microseconds."""
    times = _device_times(recording) if on_device else _host_times(recording)
    totals: Counter[str] = Counter()
    for op, time in zip(recording.ops, times, strict=True):
        frames = [*reversed(recording.stack_of(op)), op.name]
        totals[";".join("_".join(frame.replace(";", " ").split()) for frame in frames)] += time
    lines = (f"{stack} {max(1, round(time / 1000))}\n" for stack, time in totals.items() if time)
    path.write_text("".join(lines), encoding="utf-8")


def _host_times(recording: Recording) -> list[int]:
    """Each op's time without its children's."""
    times = [op.end - op.start for op in recording.ops]
    for op in recording.ops:
        if op.parent is not None:
            times[op.parent] -= op.end - op.start
    return [max(0, time) for time in times]  # Children that end asynchronously can overlap.


def _device_times(recording: Recording) -> list[int]:
    """The time of the tasks that each op itself submitted."""
    times = [0] * len(recording.ops)
    for task in recording.tasks:
        if task.op is not None:
            times[task.op] += task.end - task.start
    return times


def _text(text: str) -> str:
    """Keeps a spreadsheet from taking a user's label for a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def _shapes(op: Op | None) -> str:
    return ";".join(",".join(map(str, shape)) for shape in op.shapes) if op else ""


def _kernels(recording: Recording) -> Iterator[Row]:
    steps = recording.steps()
    for task in recording.tasks:
        op = None if task.op is None else recording.ops[task.op]
        time = op.start if op else task.start
        yield {
            "Step Id": next((n for n, step in steps if step.start <= time <= step.end), None),
            "Device_id": task.device,
            "Stream ID": task.stream,
            "Name": task.name,
            "Start Time(us)": recording.timestamp(task.start),
            "Duration(us)": microseconds(task.end - task.start),
            "Input Shapes": _shapes(op),
        }


def _operators(recording: Recording) -> Iterator[Row]:
    host, device = _host_times(recording), _device_times(recording)
    device_totals = list(device)
    for index, op in reversed(list(enumerate(recording.ops))):
        if op.parent is not None:
            device_totals[op.parent] += device_totals[index]
    for index, op in enumerate(recording.ops):
        yield {
            "Name": _text(op.name),
            "Input Shapes": _shapes(op),
            "Call Stack": _text(";\n".join(recording.stack_of(op))),
            "Host Self Duration(us)": microseconds(host[index]),
            "Host Total Duration(us)": microseconds(op.end - op.start),
            "Device Self Duration(us)": microseconds(device[index]),
            "Device Total Duration(us)": microseconds(device_totals[index]),
        }


def _memory(recording: Recording) -> Iterator[Row]:
    for record in recording.memory:
        yield {
            "Component": "PTA",
            "Timestamp(us)": recording.timestamp(record.time),
            "Total Allocated(MB)": record.allocated / 2**20,
            "Total Reserved(MB)": record.reserved / 2**20,
            "Device Type": f"NPU:{record.device}",
        }
