"""Reads what each process wrote. The format is Note [The journal], in csrc/runtime/findings."""

from __future__ import annotations

import contextlib
import csv
import dataclasses
import io
from collections.abc import Iterator
from pathlib import Path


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
    other: str
    """For a race: the op and the line of the earlier access."""
    test: str
    callers: str
    """A line of `file:line` for each, innermost first."""
    forward: str
    """In backward: the forward's line, in the same form."""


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
        for fields in _rows(path):
            if fields[2] == "memory" and fields[1].isdigit():
                allocated, reserved, card, capacity, time = map(int, fields[:2] + fields[3:])
                yield Sample(process, card, capacity, time, allocated, reserved)
            else:
                count, kind, op, file, number, *texts = fields
                yield Entry(process, int(count), kind, op, file, int(number), *texts)


def _rows(path: Path) -> Iterator[list[str]]:
    # A full disk can cut the last row short. Then it lacks its newline, or ends inside quotes.
    text = path.read_bytes().decode(errors="replace").rpartition("\n")[0]
    with contextlib.suppress(csv.Error):
        yield from csv.reader(io.StringIO(text, newline=""), delimiter="\t", strict=True)
