"""Saving without waiting for the disk."""

from __future__ import annotations

import io
import os
import pickle
import threading
from pathlib import Path
from typing import IO, Any

import torch


def save_async(
    obj: object,
    f: str | os.PathLike[str] | IO[bytes],
    pickle_module: Any = pickle,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
    _disable_byteorder_record: bool = False,
    model: torch.nn.Module | None = None,
) -> None:
    """`torch.save`, with the file written by another thread, which the process waits for at exit.

    The values are taken before it returns. A card takes them on that thread, while training goes
    on, and needs `model` to hold back its next backward pass.
    """
    if not _use_new_zipfile_serialization:
        raise RuntimeError("save_async needs _use_new_zipfile_serialization=True")
    torch.save(
        obj, data := io.BytesIO(), pickle_module, pickle_protocol, True, _disable_byteorder_record
    )
    write = Path(f).absolute().write_bytes if isinstance(f, str | os.PathLike) else f.write
    threading.Thread(target=write, args=(data.getbuffer(),), name="save_async").start()
