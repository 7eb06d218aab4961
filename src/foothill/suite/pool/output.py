"""What a process prints, in bounded memory."""

from __future__ import annotations

_KEPT = 256 << 10


class Output:
    """A process's output, of which only the beginning and the end are kept."""

    def __init__(self) -> None:
        self._head = b""
        self._tail = bytearray()
        self._size = 0

    def add(self, data: bytes) -> None:
        """Appends what the process has printed."""
        self._size += len(data)
        room = _KEPT - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[:-_KEPT]

    def __str__(self) -> str:
        lost = self._size - len(self._head) - len(self._tail)
        gap = f"\n[{lost:,} bytes of output are left out]\n".encode() if lost else b""
        return (self._head + gap + self._tail).decode(errors="replace")
