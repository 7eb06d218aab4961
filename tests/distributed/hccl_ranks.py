"""Runs a function on several ranks, each a process with a card of its own.

Importing torch takes seconds, so the ranks are forked from one process that has done that and has
not used the device. This file is also that process's script.
"""

import dataclasses
import functools
import gc
import importlib
import inspect
import os
import pickle
import signal
import sys
import traceback
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

import foothill

PATIENCE = 120
# Longer than the harness waits, so that a test with this timeout cannot pass by it.
NEVER = 3600
# Optimizers and assert_close import these on first use, which each rank would do for itself.
LAZY_IMPORTS = ["torch._dynamo", "torch.distributed.tensor"]


@dataclasses.dataclass
class Job:
    module: str
    function: str
    size: int
    folder: Path
    arguments: dict
    # Options of `foothill run`.
    options: dict = dataclasses.field(default_factory=dict)
    # The group's, in seconds. With None, the function makes the group itself.
    timeout: float | None = PATIENCE


@dataclasses.dataclass
class Outcome:
    code: int
    output: str


def on_ranks(*sizes, timeout=PATIENCE, killed=(), **options):
    """Makes a test of a function that every rank runs, with `rank` and `size` if it asks for them.

    The checker and the limits are on unless `options` say otherwise. `killed` ranks must die.
    """

    def decorate(body):
        @functools.wraps(body)
        def test(ranks, size, **arguments):
            outcomes = ranks(body, size, arguments, options=options, timeout=timeout)
            codes = [-signal.SIGKILL if rank in killed else 0 for rank in range(size)]
            outputs = (f"--- rank {i}\n{each.output}" for i, each in enumerate(outcomes))
            assert [outcome.code for outcome in outcomes] == codes, "\n".join(outputs)

        names = {"ranks", "size", *inspect.signature(body).parameters} - {"rank"}
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        test.__signature__ = inspect.Signature([inspect.Parameter(n, kind) for n in sorted(names)])
        return pytest.mark.parametrize("size", sizes)(test)

    return decorate


def announce(event):
    """With `await_event`, orders ranks without hccl."""
    dist.distributed_c10d._get_default_store().set(event, "")


def await_event(event):
    dist.distributed_c10d._get_default_store().wait([event], timedelta(seconds=PATIENCE))


def npu(values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype).npu()


def report_of(call, *arguments, **keywords):
    with pytest.raises(dist.DistBackendError) as caught:
        call(*arguments, **keywords)
    return str(caught.value)


def still_works(size):
    dist.all_reduce(tensor := npu([1]))
    return tensor.item() == size


def _be_rank(job, body, rank):
    log = os.open(job.folder / f"{rank}.log", os.O_WRONLY | os.O_CREAT)
    os.dup2(log, 1)
    os.dup2(log, 2)
    signal.alarm(PATIENCE)
    try:
        foothill.enable(**{"devices": job.size, **job.options})
        torch.npu.set_device(rank)
        if job.timeout is not None:
            dist.init_process_group(
                "hccl",
                store=dist.FileStore(str(job.folder / "store")),
                rank=rank,
                world_size=job.size,
            )
            # Only now, since a short one must not count the time that the ranks take to start.
            backend = dist.group.WORLD._get_backend(torch.device("npu"))
            backend._set_default_timeout(timedelta(seconds=job.timeout))
        given = {"rank": rank, "size": job.size, **job.arguments}
        body(**{name: given[name] for name in inspect.signature(body).parameters})
        if dist.is_initialized():
            dist.destroy_process_group()
    except SystemExit:
        raise  # For a rank that wants Python's whole shutdown.
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _serve():
    for name in LAZY_IMPORTS:
        importlib.import_module(name)
    gc.freeze()  # A rank's collector would copy every page of this heap.
    with os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)
        while sys.stdin.buffer.peek(1):
            job = pickle.load(sys.stdin.buffer)
            body = inspect.unwrap(getattr(importlib.import_module(job.module), job.function))
            children = []
            for rank in range(job.size):
                children.append(os.fork() or _be_rank(job, body, rank))
            codes = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
            pickle.dump(codes, answers)
            answers.flush()


if __name__ == "__main__":
    _serve()
