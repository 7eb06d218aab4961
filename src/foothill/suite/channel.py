"""Messages between the runner and one of its processes: lines of JSON over a Unix socket."""

from __future__ import annotations

import os
import socket
from collections.abc import Mapping, Sequence
from json import dumps, loads  # By name, so that a test that mocks `json` leaves these alone.
from typing import Any

Message = dict[str, Any]
_MOST_DESCRIPTORS = 2


class Channel:
    """One end of the socket. A message can carry file descriptors."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(True)
        self._buffer = bytearray()
        self._descriptors: list[int] = []

    @classmethod
    def pair(cls) -> tuple[Channel, int]:
        """A channel, and the descriptor of its other end."""
        near, far = socket.socketpair()
        return cls(near.detach()), far.detach()

    def fileno(self) -> int:
        """The socket's descriptor, for `poll`."""
        return self._socket.fileno()

    def send(self, message: Mapping[str, object], descriptors: Sequence[int] = ()) -> None:
        """Sends a message, and copies of `descriptors` with it."""
        line = dumps(message).encode() + b"\n"
        sent = socket.send_fds(self._socket, [line], descriptors) if descriptors else 0
        if sent < len(line):
            self._socket.sendall(line[sent:])

    def fill(self) -> bool:
        """Reads once from the socket into the buffer. False if the other side is gone."""
        try:
            data, descriptors, _, _ = socket.recv_fds(self._socket, 1 << 16, _MOST_DESCRIPTORS)
        except ConnectionError:
            return False
        self._buffer += data
        self._descriptors += descriptors
        return bool(data)

    def has_message(self) -> bool:
        """Whether a whole message is in the buffer."""
        return b"\n" in self._buffer

    def pop(self) -> Message:
        """Takes the next message from the buffer, which must have one."""
        line, _, self._buffer = self._buffer.partition(b"\n")
        return loads(line)  # type: ignore[no-any-return]

    def receive(self) -> Message | None:
        """Waits for a message. None if there will be no more."""
        while not self.has_message():
            if not self.fill():
                return None
        return self.pop()

    def take_descriptors(self) -> list[int]:
        """Hands over the descriptors that have arrived."""
        taken, self._descriptors = self._descriptors, []
        return taken

    def finish(self) -> None:
        """Tells the other side that no more is coming."""
        self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Closes this end."""
        self._socket.close()
