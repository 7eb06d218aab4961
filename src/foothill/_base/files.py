"""Writes text files that are either whole or absent."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO


def open_text(path: Path, mode: str) -> TextIO:
    """Opens a UTF-8 file. Lone surrogates, as in an undecodable file name, are written escaped."""
    return path.open(mode, encoding="utf-8", errors="backslashreplace")  # type: ignore[return-value]


@contextlib.contextmanager
def atomic_writer(path: Path) -> Iterator[TextIO]:
    """A stream whose text replaces `path` if the block succeeds. Makes the folder if need be.

    What is not a regular file, such as /dev/stdout, cannot be replaced and is written in place.
    """
    if path.exists() and not path.is_file():
        with open_text(path, "w") as stream:
            yield stream
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial.{os.getpid()}")
    try:
        with open_text(partial, "w") as stream:
            yield stream
        partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
