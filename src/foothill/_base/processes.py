"""Ties the lifetime of a Linux process to its parent's."""

from __future__ import annotations

import ctypes
import os
from os import _exit  # The real one: the suite's workers replace `os._exit`.

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_prctl = ctypes.CDLL(None).prctl


def end_with(parent: int, signal_number: int) -> None:
    """Has the kernel send this signal when `parent` dies. Exits at once if it is already dead."""
    _prctl(_PR_SET_PDEATHSIG, signal_number, 0, 0, 0)
    if os.getppid() != parent:
        _exit(1)


def adopt_orphans() -> None:
    """Makes this process the parent of any descendant whose own parent dies."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
