"""Finds a group's ranks through PyTorch's store, and connects them with gloo."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import time
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore, Store

# Of these entries and of the messages in csrc/distributed. Ranks of another version do not meet.
_PROTOCOL = "hccl-3"
_LONGEST_PAUSE = 0.05


class _Entry(NamedTuple):
    """What a rank posts in the store."""

    nonce: str
    network: str
    node: str
    """The launcher's number for the machine, since one host may play several."""
    seen: list[str | None]
    """The nonce of each rank, as this one last read it."""


def connect(
    store: Store, rank: int, size: int, timeout: timedelta, global_ranks: list[int]
) -> tuple[dist.ProcessGroupGloo, int]:
    """Waits for every rank.

    Returns the gloo group that carries their hccl traffic, and the first rank on this machine.
    """
    entries = _wait_for_ranks(store, rank, size, timeout, global_ranks or list(range(size)))
    gloo: Any = dist.ProcessGroupGloo
    options = gloo._Options()
    options._timeout = timeout
    options._threads = 1
    if interface := os.environ.get("GLOO_SOCKET_IFNAME", "").partition(",")[0].strip():
        options._devices = [gloo.create_device(interface=interface)]
    elif len({entry.network for entry in entries}) == 1:
        options._devices = [gloo.create_device(hostname="127.0.0.1")]
    else:
        options._devices = [gloo.create_default_device()]
    group = gloo(PrefixStore(entries[0].nonce, store), rank, size, options)
    # A rank that left at once would break the connections that the others are still making.
    group.barrier().wait()
    machines = [(entry.network, entry.node) for entry in entries]
    return group, machines.index(machines[rank])


def _wait_for_ranks(
    store: Store, rank: int, size: int, timeout: timedelta, global_ranks: list[int]
) -> list[_Entry]:
    """Waits for every rank's entry.

    The store may still hold those of an earlier group of this name, from before a restart or a
    `destroy_process_group`. So an entry counts only once it echoes this rank's fresh nonce.
    """
    keys = [f"{_PROTOCOL}/{member}" for member in range(size)]
    node = os.environ.get("GROUP_RANK") or os.environ.get("NODE_RANK", "")
    own = _Entry(os.urandom(8).hex(), _network(), node, [None] * size)
    store.set(keys[rank], json.dumps(own))
    deadline = time.monotonic() + timeout.total_seconds()
    pause = 0.001
    while True:
        entries = [_Entry(*json.loads(store.get(k))) if store.check([k]) else None for k in keys]
        seen = [entry.nonce if entry else None for entry in entries]
        if seen != own.seen:
            own = own._replace(seen=seen)
            store.set(keys[rank], json.dumps(own))
            continue
        present = {i: entry for i, entry in enumerate(entries) if entry and own.nonce in entry.seen}
        if len(present) == size:
            return list(present.values())
        if time.monotonic() > deadline:
            missing = ", ".join(f"rank {global_ranks[i]}" for i in range(size) if i not in present)
            raise dist.DistBackendError(
                f"foothill: joining an hccl group timed out after {timeout.total_seconds():g} s, "
                f"without {missing}. Every member must call init_process_group, and then "
                "new_group, in the same order."
            )
        time.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_PAUSE)


def _network() -> str:
    """An id of this process's loopback network. Containers on one host may differ in it."""
    parts = [socket.gethostname()]
    with contextlib.suppress(OSError):
        parts.append(Path("/proc/sys/kernel/random/boot_id").read_text().strip())
        parts.append(str(Path("/proc/self/ns/net").readlink()))
    return " ".join(parts)
