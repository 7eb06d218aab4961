"""The global state that a case may leave behind, which ends the process that it ran in."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path

import torch

from foothill.suite.worker import forks


def _environment() -> dict[bytes, bytes]:
    variables = dict(os.environ._data)  # type: ignore[attr-defined]  # Far faster than decoding.
    variables.pop(b"PYTEST_CURRENT_TEST", None)
    return variables


_READERS: dict[str, Callable[[], object]] = {
    "the environment": _environment,
    "the working folder": os.getcwd,
    "sys.path": lambda: tuple(sys.path),
    "the standard streams": lambda: (
        sys.stdout,
        sys.stderr,
        os.fstat(1).st_ino,
        os.fstat(2).st_ino,
    ),
    "the running processes": forks.relatives,
    "the number of threads": threading.active_count,
    "the default dtype": torch.get_default_dtype,
    "grad mode": torch.is_grad_enabled,
    "inference mode": torch.is_inference_mode_enabled,
    "anomaly mode": torch.is_anomaly_enabled,
    "autocast": torch._C._is_any_autocast_enabled,
    "deterministic algorithms": torch.are_deterministic_algorithms_enabled,
    "torch's number of threads": torch.get_num_threads,
    "the default device or a function mode": torch._C._len_torch_function_stack,
    "a dispatch mode": torch._C._len_torch_dispatch_stack,
    "the process group": lambda: (
        torch.distributed.is_available() and torch.distributed.is_initialized()
    ),
}

State = dict[str, object]


def snapshot() -> State:
    """The present value of each piece of state, by the name that a log gives it."""
    state: State = {}
    for name, read in _READERS.items():
        try:
            state[name] = read()
        except Exception:
            state[name] = object()  # Equal to nothing.
    return state


def changes(now: State, *allowed: State) -> list[str]:
    """The names of what differs in `now` from all of the `allowed` snapshots."""
    return [name for name in now if all(now[name] != each[name] for each in allowed)]


def can_fork(device: str) -> bool:
    """Whether there is no thread, child or initialised device, which a fork would not inherit."""
    is_initialized = getattr(getattr(torch, device, None), "is_initialized", None)
    if is_initialized is not None and is_initialized():
        return False
    return len(list(Path("/proc/self/task").iterdir())) == 1 and not forks.relatives()
