"""The folder of one cycle's results, laid out as the vendor's is."""

from __future__ import annotations

import datetime
import json
import os
import re
import socket
from pathlib import Path
from typing import Any

from foothill.profiler import chrome, database, tables
from foothill.profiler.experimental_config import ExportType
from foothill.profiler.recording import Recording

_RECORDING = "PROF_foothill/recording.json"
# What the rest of a folder's name leaves of a file name's 255 bytes.
_LONGEST_WORKER_NAME = 219


def default_parent() -> Path:
    """Where results go unless the handler names a folder."""
    work = os.environ.get("ASCEND_WORK_PATH")
    return Path(work, "profiling_data") if work else Path()


def save(
    recording: Recording,
    parent: Path,
    worker: str | None,
    info: dict[str, Any],
    metadata: dict[str, Any],
) -> Path:
    """Stores a recording and its metadata in a new folder under `parent`, and returns that."""
    folder = _new_folder(parent, worker or socket.gethostname())
    (folder / _RECORDING).parent.mkdir()
    recording.save(folder / _RECORDING)
    documents = {f"profiler_info{_rank(recording)}": info, "profiler_metadata": metadata}
    for name, document in documents.items():
        (folder / f"{name}.json").write_text(json.dumps(document, indent=2, default=str) + "\n")
    return folder


def find(path: Path) -> list[Path]:
    """The cycles' folders: `path` itself, or those directly inside it."""
    files = [*path.glob(_RECORDING), *sorted(path.glob(f"*/{_RECORDING}"))]
    return [file.parents[1] for file in files]


def load(folder: Path) -> Recording:
    """Reads the recording that `save` stored."""
    return Recording.load(folder / _RECORDING)


def export(recording: Recording, folder: Path, export_types: list[str]) -> None:
    """Writes a recording in the formats that the vendor's tools read."""
    output = folder / "ASCEND_PROFILER_OUTPUT"
    output.mkdir(exist_ok=True)
    if ExportType.Text in export_types:
        chrome.write(recording, output / "trace_view.json")
        tables.write(recording, output)
    if ExportType.Db in export_types:
        database.write(recording, output / f"ascend_pytorch_profiler{_rank(recording)}.db")


def _rank(recording: Recording) -> str:
    return "" if recording.rank is None else f"_{recording.rank}"


def _new_folder(parent: Path, worker: str) -> Path:
    name = os.fsencode(re.sub(r"[/\0]", "_", worker))
    worker = name[:_LONGEST_WORKER_NAME].decode(errors="ignore")
    parent.mkdir(parents=True, exist_ok=True)
    time = datetime.datetime.now()
    while True:
        stamp = time.strftime("%Y%m%d%H%M%S%f")[:-3]
        folder = parent / f"{worker}_{os.getpid()}_{stamp}_ascend_pt"
        if not folder.exists():
            folder.mkdir()
            return folder
        time += datetime.timedelta(milliseconds=1)
