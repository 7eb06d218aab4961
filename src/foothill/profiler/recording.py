"""What one cycle of a profile recorded. Times are nanoseconds since the Unix epoch."""

from __future__ import annotations

import dataclasses
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

FORMAT_VERSION = 1
STEP_PREFIX = "ProfilerStep#"
_DAY = 86_400 * 10**9
_STEP = re.compile(f"{STEP_PREFIX}([0-9]+)")


class PythonCall(NamedTuple):
    """A call of a Python function. `parent` is the index of the call around it."""

    name: str
    thread: int
    start: int
    end: int
    parent: int | None


class Op(NamedTuple):
    """An op or a `record_function` block on the host. `parent` indexes ops, and `caller` calls."""

    name: str
    thread: int
    start: int
    end: int
    parent: int | None
    caller: int | None
    shapes: list[Any]
    dtypes: list[str]
    flops: int


class Task(NamedTuple):
    """A piece of device work. `op` is the index of the op that submitted it."""

    name: str
    device: int
    stream: int
    start: int
    end: int
    op: int | None


class Marker(NamedTuple):
    """An mstx range, or a mark, which has no end. One on the host has no device and no stream."""

    message: str
    domain: str
    device: int | None
    stream: int | None
    thread: int
    start: int
    end: int | None


class MemorySample(NamedTuple):
    """A card's bytes after an allocation or a release."""

    device: int
    time: int
    allocated: int
    reserved: int


_ROW_TYPES = {
    "calls": PythonCall,
    "ops": Op,
    "tasks": Task,
    "notes": Marker,
    "memory": MemorySample,
}


@dataclasses.dataclass
class Recording:
    """All that one cycle recorded. In `calls` and `ops`, a parent comes before its children."""

    pid: int
    rank: int | None
    start: int
    export_types: list[str]
    calls: list[PythonCall]
    ops: list[Op]
    tasks: list[Task]
    notes: list[Marker]
    memory: list[MemorySample]

    def timestamp(self, time: int) -> str:
        """Microseconds since the UTC midnight before the start, so that ranks still line up.

        Viewers read these as floats. Counted from the epoch they would be rounded to a quarter
        microsecond, and Perfetto drops the ops that then no longer nest.
        """
        return microseconds(time - self.start // _DAY * _DAY)

    def steps(self) -> list[tuple[int, Op]]:
        """The number of each step of the schedule, and the op that spans it."""
        matches = ((_STEP.fullmatch(op.name), op) for op in self.ops)
        return [(int(match[1]), op) for match, op in matches if match]

    def stack_of(self, op: Op) -> list[str]:
        """The Python calls around the op, innermost first."""
        names, index = [], op.caller
        while index is not None:
            names.append(self.calls[index].name)
            index = self.calls[index].parent
        return names

    def save(self, path: Path) -> None:
        """Writes the recording as JSON."""
        path.write_text(json.dumps({"format_version": FORMAT_VERSION, **vars(self)}))

    @classmethod
    def load(cls, path: Path) -> Recording:
        """Reads what `save` wrote. Raises ValueError for another version of the format."""
        fields = json.loads(path.read_text())
        if (version := fields.pop("format_version", None)) != FORMAT_VERSION:
            raise ValueError(
                f"the format version is {version}, and this Foothill reads {FORMAT_VERSION}"
            )
        for name, row_type in _ROW_TYPES.items():
            fields[name] = [row_type(*row) for row in fields[name]]
        return cls(**fields)


def microseconds(time: int) -> str:
    """Nanoseconds as microseconds, in text, as the vendor writes its timestamps."""
    return f"{time / 1000:.3f}"
