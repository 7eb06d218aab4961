"""A recording in SQLite, with those of the vendor's tables and columns that have a value here."""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from foothill.profiler.recording import Recording

# Columns are integers unless they say otherwise. Text is mostly an id in STRING_IDS.
_COLUMNS = {
    "PYTORCH_API": "startNs TEXT, endNs TEXT, globalTid, connectionId, name, inputShapes, type",
    "CONNECTION_IDS": "id, connectionId",
    "TASK": "startNs, endNs, deviceId, connectionId, globalTaskId, globalPid, streamId",
    "COMPUTE_TASK_INFO": "name, globalTaskId",
    "MSTX_EVENTS": "startNs, endNs, eventType, message, globalTid, domainId",
    "STEP_TIME": "id, startNs, endNs",
    "MEMORY_RECORD": "timestamp, totalAllocated, totalReserved, deviceId",
    "STRING_IDS": "id, value TEXT",
}
# The vendor's numbers for kinds of API call, and of mstx event.
_OP, _PYTHON_CALL = 50001, 50003
_MARK, _RANGE = 0, 2

Rows = Iterable[tuple[object, ...]]


def write(recording: Recording, path: Path) -> None:
    """Writes the database, in place of any earlier one."""
    path.unlink(missing_ok=True)
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        for table, rows in _tables(recording).items():
            columns = [c if " " in c else f"{c} INTEGER" for c in _COLUMNS[table].split(", ")]
            database.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
            places = ", ".join("?" * len(columns))
            database.executemany(f"INSERT INTO {table} VALUES ({places})", rows)


def _tables(recording: Recording) -> dict[str, Rows]:
    strings: dict[str, int] = {}

    def text(value: str) -> int:
        return strings.setdefault(value, len(strings))

    def tid(thread: int) -> int:
        return recording.pid << 32 | thread

    ops = [
        (op.start, op.end, tid(op.thread), index, text(op.name), text(str(op.shapes)), _OP)
        for index, op in enumerate(recording.ops)
    ]
    calls = [
        (call.start, call.end, tid(call.thread), None, text(call.name), None, _PYTHON_CALL)
        for call in recording.calls
    ]
    tasks = list(enumerate(recording.tasks))
    return {
        "PYTORCH_API": [*ops, *calls],
        "CONNECTION_IDS": [(task.op, number) for number, task in tasks if task.op is not None],
        "TASK": [
            (task.start, task.end, task.device, number, number, recording.pid, task.stream)
            for number, task in tasks
        ],
        "COMPUTE_TASK_INFO": [(text(task.name), number) for number, task in tasks],
        "MSTX_EVENTS": [
            (
                start,
                end or start,
                _RANGE if end else _MARK,
                text(message),
                tid(thread),
                text(domain),
            )
            for message, domain, _, _, thread, start, end in recording.notes
        ],
        "STEP_TIME": [(number, op.start, op.end) for number, op in recording.steps()],
        "MEMORY_RECORD": [(m.time, m.allocated, m.reserved, m.device) for m in recording.memory],
        # Last, when the other tables have given it their text.
        "STRING_IDS": [(number, value) for value, number in strings.items()],
    }
