"""Mistakes that must end in an error or a right value, and never in a crash."""

import threading

import pytest
import torch

from foothill import _C, RaceError


def started_replay(x):
    """A thread that is in the middle of a replay which reads `x`, its graph, and its result."""
    graph, total = torch.npu.NPUGraph(), torch.zeros((), device="npu")
    with torch.npu.graph(graph):
        for _ in range(100):
            total += (x * 1).sum()
    before = _C.task_count()
    thread = threading.Thread(target=graph.replay)
    thread.start()
    while _C.task_count() == before:
        pass
    return thread, graph, total


@pytest.mark.parametrize("reset", [False, True])
def test_a_replay_keeps_its_graph_and_its_memory_until_it_ends(reset):
    x = torch.ones(1 << 20, device="npu")
    thread, graph, total = started_replay(x)
    if reset:
        graph.reset()
    del x
    torch.npu.empty_cache()
    thread.join()
    assert total.item() == 100 << 20


def test_a_full_card_does_not_take_memory_from_a_running_replay():
    x = torch.ones(1 << 20, device="npu")
    thread, _graph, total = started_replay(x)
    del x
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(1 << 40, device="npu")
    thread.join()
    assert total.item() == 100 << 20


@pytest.mark.parametrize("write", [lambda t: t.add_(1), torch.Tensor.data_ptr, torch.Tensor.zero_])
@pytest.mark.parametrize("error", [RaceError, torch.OutOfMemoryError])
def test_a_lazy_clone_stays_whole_if_its_copy_fails(write, error):
    torch.npu.empty_cache()
    original = torch.ones(1 << 22, device="npu")
    twin = original._lazy_clone()
    if error is torch.OutOfMemoryError:
        torch.npu.set_per_process_memory_fraction(0.0)
    try:
        with pytest.raises(error), torch.npu.Stream():
            write(twin)
    finally:
        torch.npu.set_per_process_memory_fraction(1.0)
    twin.add_(1)
    assert (original[0].item(), twin[0].item()) == (1, 2)


def test_a_lazy_clone_is_copied_on_its_own_card():
    original = torch.ones(1024, device="npu:1")
    twin, before = original._lazy_clone(), torch.npu.memory_allocated(0)
    twin.add_(1)
    assert torch.npu.memory_allocated(0) == before
    assert twin.sum().item() == 2048


@pytest.mark.parametrize("namespace", ["npu", "aten", "elsewhere"])
def test_another_librarys_cpu_kernel_may_keep_its_tensors(namespace):
    kept = []

    def twice(x):
        kept.extend([x, x + 1])
        return x * 2

    with torch.library._scoped_library(namespace, "FRAGMENT") as library:
        library.define("twice_and_keep(Tensor x) -> Tensor")
        library.impl("twice_and_keep", twice, "CPU")
        op = getattr(torch.ops, namespace).twice_and_keep
        assert op(torch.ones(4, device="npu")).tolist() == [2] * 4
        _others = [torch.full((4,), 7.0, device="npu") for _ in range(4)]
        assert [each.tolist() for each in kept] == [[1] * 4, [2] * 4]
        x = torch.ones(4, device="npu")
        with pytest.raises(RuntimeError, match="107027"), torch.npu.graph(torch.npu.NPUGraph()):
            op(x)
