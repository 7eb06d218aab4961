"""Costs that must grow in step with their size. Run by `make benchmark`.

Each is measured in CPU time at one size and at ten times that size, in a process of its own.
"""

from __future__ import annotations

import argparse
import contextlib
import gc
import multiprocessing
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import NamedTuple

import harness
import torch
import torch.distributed as dist

from foothill.checkpoint import checkpoint, checkpoint_exclude_wrapper

GROWTH = 10
GOAL = 12

Work = Callable[[int], None]
"""Does the work once, at the given size."""


def recorded_blocks(size: int) -> None:
    """A capture in which each step frees a block that `record_stream` holds back."""
    source, other = torch.ones(4, device="npu"), torch.npu.Stream()
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        capturing = torch.npu.current_stream()
        for _ in range(size):
            block = source * 2
            other.wait_stream(capturing)
            with torch.npu.stream(other):
                block.amax()
            block.record_stream(other)
            capturing.wait_stream(other)
    graph.replay()


def pending_downloads(size: int) -> None:
    """Starts every copy to pinned memory, and then waits for one after the other."""
    source = torch.ones(16, device="npu")
    targets, events = [], []
    for _ in range(size):
        targets.append(source.to("cpu", non_blocking=True))
        events.append(torch.npu.current_stream().record_event())
    for event in events:
        event.synchronize()


def pending_sends(size: int) -> None:
    """Posts every message from rank 0 to rank 1, and then waits for one after the other."""
    messages = [torch.ones(4, device="npu") for _ in range(size)]
    if dist.get_rank() == 0:
        requests = [dist.isend(message, dst=1) for message in messages]
    else:
        requests = [dist.irecv(message, src=0) for message in messages]
    for request in requests:
        request.wait()


def region_inputs(size: int) -> None:
    """One excluded region that takes many tensors, and saves each for backward."""

    @checkpoint_exclude_wrapper
    def region(parts: list[torch.Tensor]) -> torch.Tensor:
        return torch.stack([part.cos() for part in parts])

    def block(x: torch.Tensor) -> torch.Tensor:
        return region([x + offset for offset in range(size)])

    checkpoint(block, torch.ones(2, requires_grad=True)).sum().backward()


def varied_strides(size: int) -> None:
    """Two streams take turns to write slices, each with a new stride, and the host never waits."""
    streams = [torch.npu.Stream() for _ in range(2)]
    for step in range(size):
        with torch.npu.stream(streams[step % 2]):
            torch.empty(2, 8 + step, device="npu")[:, :4].fill_(1)


@contextlib.contextmanager
def on_two_ranks(work: Work) -> Iterator[Work]:
    """Makes this process rank 0, and forks a rank 1 that does the same work whenever it does."""

    def join(rank: int) -> None:
        torch.npu.set_device(rank)
        dist.init_process_group("hccl", f"file://{folder}/store", rank=rank, world_size=2)

    def follow(sizes: Connection) -> None:
        to_follower.close()
        join(1)
        while size := sizes.recv():
            work(size)
            torch.npu.synchronize()
        dist.destroy_process_group()

    def lead(size: int) -> None:
        to_follower.send(size)
        work(size)

    forking = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder:
        from_leader, to_follower = forking.Pipe(duplex=False)
        follower = forking.Process(target=follow, args=(from_leader,), daemon=True)
        follower.start()
        join(0)
        yield lead
        to_follower.send(0)
        dist.destroy_process_group()
        follower.join()


class Cost(NamedTuple):
    title: str
    work: Work
    size: int
    setting: Callable[[Work], contextlib.AbstractContextManager[Work]] = contextlib.nullcontext


COSTS = {
    "capture": Cost("Blocks under `record_stream` in a capture", recorded_blocks, 800),
    "downloads": Cost("Pending copies to the host", pending_downloads, 1600),
    "sends": Cost("Pending `isend` calls", pending_sends, 800, on_two_ranks),
    "region": Cost("Inputs of an excluded region", region_inputs, 400),
    "strides": Cost("Different strides on two busy streams", varied_strides, 1600),
}


def cpu_seconds(work: Work, size: int) -> float:
    """The CPU time of all this process's threads, from an idle device with an empty cache."""
    torch.npu.synchronize()
    gc.collect()
    torch.npu.empty_cache()
    start = time.process_time()
    work(size)
    return time.process_time() - start


def measure(cost: Cost, size: int, rounds: int) -> None:
    sizes = size, GROWTH * size
    with cost.setting(cost.work) as work:
        work(size)  # Loads modules.
        # Or a full collection, which only the larger size sets off, would walk all of PyTorch.
        gc.freeze()
        times = [[cpu_seconds(work, each) for each in sizes] for _ in range(rounds)]
    medians = [harness.duration(statistics.median(column)) for column in zip(*times, strict=True)]
    ratio = statistics.median(large / small for small, large in times)
    harness.row(cost.title, f"{size:,}", *medians, f"{ratio:.1f}", GOAL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--work", nargs="+", choices=COSTS, default=list(COSTS))
    parser.add_argument("--size", type=int, help="the smaller size, instead of each cost's own")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--measure", choices=COSTS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.rounds < 1 or (arguments.size is not None and arguments.size < 1):
        parser.error("--size and --rounds must be at least 1")
    if arguments.measure:
        measure(COSTS[arguments.measure], arguments.size, arguments.rounds)
        return

    os.environ |= {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    harness.describe_machine()
    harness.header("Cost", "N", "CPU time at N", f"at {GROWTH} N", "ratio", "goal, at most")
    for name in arguments.work:
        size = arguments.size or COSTS[name].size
        flags = [f"--measure={name}", f"--size={size}", f"--rounds={arguments.rounds}"]
        subprocess.run([*harness.under_foothill("--devices", "2"), __file__, *flags], check=True)


if __name__ == "__main__":
    main()
