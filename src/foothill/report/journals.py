"""Reads what each process wrote. The format is Note [The journal], in csrc/runtime/findings."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

_ESCAPES = {"t": "\t", "n": "\n"}


@dataclasses.dataclass(frozen=True)
class Entry:
    """One finding or op of one process, with its place in the source and how often it occurred."""

    process: int
    count: int
    kind: str
    op: str
    file: str
    line: int
    detail: str


@dataclasses.dataclass(frozen=True)
class Sample:
    """The most memory that a process used on a card, from `milliseconds` to its next sample."""

    process: int
    card: int
    capacity: int
    milliseconds: int
    allocated: int
    reserved: int


def read(folder: Path) -> Iterator[Entry | Sample]:
    """Every record of the journals in a folder."""
    for path in sorted(folder.glob("[0-9]*-*")):
        process = int(path.name.partition("-")[0])
        # After the last newline there is at most a line that a full disk cut short.
        for line in path.read_bytes().decode(errors="replace").split("\n")[:-1]:
            fields = [re.sub(r"\\(.)", _unescape, field) for field in line.split("\t")]
            if fields[2] == "memory" and fields[1].isdigit():
                allocated, reserved, card, capacity, time = map(int, fields[:2] + fields[3:])
                yield Sample(process, card, capacity, time, allocated, reserved)
            else:
                count, kind, op, file, number, detail = fields
                yield Entry(process, int(count), kind, op, file, int(number), detail)


def _unescape(match: re.Match[str]) -> str:
    return _ESCAPES.get(match[1], match[1])
