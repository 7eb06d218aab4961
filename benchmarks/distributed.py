"""hccl against plain gloo on CPU tensors, on one machine. Run by `make benchmark`.

Each worker of the harness is rank 0 of a job, and forks the other ranks.
"""

from __future__ import annotations

import argparse
import functools
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import NamedTuple

import harness
import torch
import torch.distributed as dist
from harness import duration, interleave, median, ratio, row, under_foothill
from torch import nn

Step = Callable[[], object]


def all_reduce(device: torch.device, size: int) -> Step:
    return functools.partial(dist.all_reduce, torch.zeros(size // 4, device=device))


def reduce_scatter(device: torch.device, size: int) -> Step:
    whole = torch.zeros(size // 4, device=device)
    share = whole.new_empty(len(whole) // dist.get_world_size())
    return functools.partial(dist.reduce_scatter_single, share, whole)


def barrier(device: torch.device) -> Step:
    return functools.partial(
        dist.barrier, device_ids=None if device.index is None else [device.index]
    )


def ddp(device: torch.device) -> Step:
    """A transformer of 7 million parameters, with 4 by 128 tokens on each rank."""
    torch.manual_seed(0)
    width, vocabulary = 256, 8000
    layers = [
        nn.TransformerEncoderLayer(width, 4, 4 * width, 0, batch_first=True) for _ in range(4)
    ]
    model = nn.Sequential(nn.Embedding(vocabulary, width), *layers, nn.Linear(width, vocabulary))
    parallel = nn.parallel.DistributedDataParallel(model.to(device))
    # Left to itself, AdamW would take its slower loop on the CPU, and flatter the device.
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
    tokens = torch.randint(vocabulary, (4, 128)).to(device)

    def step() -> None:
        nn.functional.cross_entropy(parallel(tokens).flatten(0, 1), tokens.flatten()).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


class Work(NamedTuple):
    title: str
    make: Callable[[torch.device], Step]
    steps: int
    """In one round."""
    goal: str = ""


WORK = {
    "large": Work("all-reduce, 64 MiB", functools.partial(all_reduce, size=2**26), 2, "1.10"),
    "ddp": Work("DDP step", ddp, 1, "1.05"),
    "scatter": Work("reduce-scatter, 64 MiB", functools.partial(reduce_scatter, size=2**26), 1),
    "small": Work("all-reduce, 4 bytes", functools.partial(all_reduce, size=4), 40, "1.3"),
    "barrier": Work("barrier: the agreement alone", barrier, 40),
}


def join(work: Work, backend: str, rank: int, size: int, folder: str) -> Step:
    """Makes this process a rank, and returns one round of the work."""
    device = torch.device("cpu")
    if backend == "hccl":
        torch.npu.set_device(device := torch.device("npu", rank))
    dist.init_process_group(backend, f"file://{folder}/store", rank=rank, world_size=size)
    step = work.make(device)

    def one_round() -> None:
        for _ in range(work.steps):
            step()

    return one_round


def follow(leader: Connection, start: Callable[[], Step]) -> None:
    one_round = start()
    while leader.recv():
        one_round()
        leader.send(True)


def lead(work: Work, backend: str, size: int) -> None:
    forking = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder:
        followers = []
        for rank in range(1, size):
            near, far = forking.Pipe()
            start = functools.partial(join, work, backend, rank, size, folder)
            forking.Process(target=follow, args=(far, start), daemon=True).start()
            far.close()
            followers.append(near)
        one_round = join(work, backend, 0, size, folder)

        def on_all_ranks() -> None:
            for follower in followers:
                follower.send(True)
            one_round()
            for follower in followers:
                follower.recv()

        harness.serve(on_all_ranks)
        for follower in followers:
            follower.send(False)
        dist.destroy_process_group()


def compare(name: str, size: int, rounds: int) -> None:
    work = WORK[name]
    pythons = {"gloo": [sys.executable], "hccl": under_foothill("--devices", str(size))}
    commands = {
        backend: [*python, __file__, "--lead", backend, "--work", name, "--ranks", str(size)]
        for backend, python in pythons.items()
    }
    reports = interleave(commands, 1, rounds)
    times = [duration(median(reports, backend) / work.steps) for backend in commands]
    peaks = [f"{reports[backend][-1]['peak_memory'] / 2**20:.0f} MiB" for backend in commands]
    row(work.title, size, *times, f"{ratio(reports, 'hccl', 'gloo'):.2f}", work.goal, *peaks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--work", nargs="+", choices=WORK, default=list(WORK))
    parser.add_argument("--ranks", nargs="+", type=int, default=[2, 4, 8])
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--lead", choices=["gloo", "hccl"], help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.lead:
        lead(WORK[arguments.work[0]], arguments.lead, arguments.ranks[0])
        return

    os.environ |= {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    harness.describe_machine()
    peaks = ["peak memory a rank, gloo", "hccl"]
    harness.header("Work", "Ranks", "gloo", "hccl", "ratio", "goal, at most", *peaks)
    for name in arguments.work:
        for size in arguments.ranks:
            compare(name, size, arguments.rounds)


if __name__ == "__main__":
    main()
