"""Memory and time of foothill.checkpoint beside its peers, all measured in one run.

    OMP_NUM_THREADS=1 foothill run -- python benchmarks/checkpointing.py [--plot FILE.svg]

torch-remat takes part if it is installed, and --plot needs matplotlib. The exit code is 1 if a
goal is missed.
"""

import argparse
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from checkpointing_models import (
    EXCLUDED,
    METHODS,
    NONE,
    PEERS,
    SELECTIVE,
    DecoderLayer,
    Function,
    Layer,
    Method,
)
from harness import describe_machine, header, row
from torch import Tensor

MIB = 2**20
OVERHEAD_GOAL = 0.5


@dataclass(frozen=True)
class Workload:
    name: str
    layer: type[Layer] | type[DecoderLayer]
    depth: int
    per_checkpoint: int
    shape: tuple[int, ...]

    def build(self, device: torch.device) -> tuple[dict[Method, Function], Tensor]:
        """One model for each method, all over the same weights, and their input."""
        torch.manual_seed(0)
        layers = [self.layer(self.shape[-1]).to(device) for _ in range(self.depth)]
        models = {method: method.apply(layers, self.per_checkpoint) for method in METHODS}
        x = torch.randn(self.shape).to(device).requires_grad_()
        expected, *others = (torch.autograd.grad(model(x).sum(), x) for model in models.values())
        torch.testing.assert_close(others, [expected] * len(others), rtol=0, atol=0)
        return models, x


WORKLOADS = [
    Workload("8 decoder layers, one a checkpoint", DecoderLayer, 8, 1, (4, 256, 256)),
    Workload("20 norm-matmul-SiLU layers, four a checkpoint", Layer, 20, 4, (4096, 256)),
]
# Tensors so small that a step is all host time.
TINY = [
    Workload("1 region a checkpoint", Layer, 20, 1, (2, 8)),
    Workload("4 regions a checkpoint", Layer, 20, 4, (2, 8)),
]


@dataclass(frozen=True)
class Result:
    after_forward: float
    peak: float
    relative_time: float

    def beats(self, other: "Result") -> bool:
        smaller = self.after_forward < other.after_forward or self.peak < other.peak
        return smaller and self.relative_time < other.relative_time


def train(model: Function, x: Tensor, steps: int) -> None:
    for _ in range(steps):
        model(x).sum().backward()
    if not x.is_cpu:
        torch.accelerator.synchronize()


def step_seconds(
    models: dict[Method, Function], x: Tensor, steps: int, rounds: int
) -> dict[Method, float]:
    """The median over rounds in which the methods take turns, so that noise hits them alike."""
    samples: dict[Method, list[float]] = {method: [] for method in models}
    for _ in range(rounds):
        for method, model in models.items():
            start = time.perf_counter()
            train(model, x, steps)
            samples[method].append((time.perf_counter() - start) / steps)
    return {method: statistics.median(times) for method, times in samples.items()}


def memory(model: Function, x: Tensor) -> tuple[float, float]:
    """MiB after forward and at the peak, beyond the weights, the input and their gradients."""
    train(model, x, 1)
    before = torch.accelerator.memory_allocated()
    torch.accelerator.reset_peak_memory_stats()
    loss = model(x).sum()
    after_forward = torch.accelerator.memory_allocated()
    loss.backward()
    return (after_forward - before) / MIB, (torch.accelerator.max_memory_allocated() - before) / MIB


def compare(workload: Workload, device: torch.device, rounds: int) -> dict[Method, Result]:
    models, x = workload.build(device)
    memories = {method: memory(model, x) for method, model in models.items()}
    seconds = step_seconds(models, x, 1, rounds)
    results = {m: Result(*memories[m], seconds[m] / seconds[NONE]) for m in METHODS}
    print(f"\n{workload.name}, input {workload.shape}, on {device}")
    header("Method", "MiB after forward", "MiB at peak", "Step, ms", "Step, relative")
    for method, result in results.items():
        sizes = f"{result.after_forward:.1f}", f"{result.peak:.1f}"
        row(method.name, *sizes, f"{seconds[method] * 1e3:.0f}", f"{result.relative_time:.2f}")
    return results


def overhead(workload: Workload, device: torch.device, rounds: int) -> float:
    """Print what each method adds to a step, and return Foothill's share of the policy's."""
    models, x = workload.build(device)
    seconds = step_seconds(models, x, 5, rounds)
    added = {m: (seconds[m] - seconds[NONE]) / workload.depth for m in METHODS if m is not NONE}
    print(f"\nHost overhead per region, {workload.name}, on {device}")
    header("Method", "µs", "Relative to the selective policy")
    for method, cost in added.items():
        row(method.name, f"{cost * 1e6:.0f}", f"{cost / added[SELECTIVE]:.2f}")
    return added[EXCLUDED] / added[SELECTIVE]


def plot(results: dict[Workload, dict[Method, Result]], path: Path) -> None:
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "foothill", "font.size": 9})
    figure, panels = pyplot.subplots(1, len(results), figsize=(9, 4), layout="constrained")
    for panel, (workload, points) in zip(panels, results.items(), strict=True):
        for (method, result), marker in zip(points.items(), "sDv^oP", strict=False):
            style = {"markersize": 10, "fillstyle": "none"} if method in PEERS else {}
            panel.plot(
                result.relative_time, result.after_forward, marker, label=method.name, **style
            )
        panel.set(title=workload.name, xlabel="step time, relative to no checkpoint")
        panel.set(ylabel="MiB held after forward", ylim=(0, None))
        panel.grid(alpha=0.3)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=9, help="timed turns of each method")
    parser.add_argument("--plot", type=Path, help="draw memory against time into this file")
    arguments = parser.parse_args()
    device = torch.accelerator.current_accelerator(check_available=True)
    if device is None:
        parser.error("memory is measured on a device: run this under `foothill run --`")

    describe_machine()
    results = {workload: compare(workload, device, arguments.rounds) for workload in WORKLOADS}
    share = max(
        overhead(workload, where, 2 * arguments.rounds)
        for where in (torch.device("cpu"), device)
        for workload in TINY
    )
    better = [
        f"{peer.name} beats {method.name} on {workload.name}"
        for workload, points in results.items()
        for method in METHODS
        for peer in PEERS
        if method not in PEERS and points[peer].beats(points[method])
    ]
    print(f"\nPeers better in both memory and time: {'; '.join(better) or 'none'} (goal: none)")
    print(f"Host overhead: at most {share:.2f} of the selective policy's (goal: {OVERHEAD_GOAL})")
    if arguments.plot:
        plot(results, arguments.plot)
    return 1 if better or share > OVERHEAD_GOAL else 0


if __name__ == "__main__":
    sys.exit(main())
