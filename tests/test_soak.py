"""Trouble at every point of a training step, and sizes far beyond the usual."""

import contextlib
import copy
import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import foothill


def trainer():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Dropout(), nn.Flatten(), nn.Linear(8192, 32)
    model, images = nn.Sequential(*layers).npu(), torch.randn(8, 3, 34, 34).npu()
    optimizer = torch.optim.AdamW(model.parameters(), capturable=True)

    def step():
        loss = model(images).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def training():
    return trainer()().item()


def captured_training():
    step, graph = trainer(), torch.npu.NPUGraph()
    step()
    with torch.npu.graph(graph):
        loss = step()
    graph.replay()
    return loss.item()


def resizing():
    values, out = torch.arange(2.0**16, device="npu"), torch.empty(0, device="npu")
    torch.cat([values] * 3, out=out)
    doubled = torch._foreach_mul([*out.sort(), out.nonzero()], 2)
    return out.resize_(2**18)[:9].tolist(), [each.max().item() for each in doubled]


def fill_the_gaps():
    """Tensors that take all the room that earlier tests have left in their segments."""
    torch.npu.empty_cache()
    reserved, capacity = torch.npu.memory_reserved(), torch.npu.mem_get_info()[1]
    torch.npu.set_per_process_memory_fraction(reserved / capacity)
    ballast = []
    for size in (2**24, 2**20, 2**16):
        with contextlib.suppress(torch.OutOfMemoryError):
            while True:
                ballast.append(torch.empty(size, dtype=torch.uint8, device="npu"))
    return ballast


@pytest.mark.parametrize("work", [training, captured_training, resizing])
def test_running_out_of_memory_anywhere_leaks_nothing_and_spoils_nothing(work):
    def settle():
        gc.collect(0)
        torch.npu.empty_cache()
        return torch.npu.memory_allocated(), torch.npu.memory_reserved()

    expected, capacity, failures = work(), torch.npu.mem_get_info()[1], 0
    gc.collect()
    try:
        _ballast = fill_the_gaps()
        before = settle()
        while True:
            torch.npu.set_per_process_memory_fraction((before[1] + failures * 2**21) / capacity)
            try:
                assert work() == expected
                break
            except torch.OutOfMemoryError:
                failures += 1
            assert torch.npu.current_stream() == torch.npu.default_stream()
            assert settle() == before or (gc.collect() and settle() == before)
    finally:
        torch.npu.set_per_process_memory_fraction(1.0)
    assert failures > 2


@pytest.mark.parametrize("threaded_backward", [False, True])
def test_threads_train_on_their_own_streams_from_their_own_workers(threaded_backward):
    data = TensorDataset(torch.randn(256, 16))
    start = nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 1))

    def train(batches, device):
        model = copy.deepcopy(start).to(device)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for (batch,) in batches:
            model(batch.to(device, non_blocking=True)).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
        return model[0].weight.detach().cpu()

    def on_a_stream(index, batches):
        stream = torch.npu.Stream(index % 2)
        with torch.npu.stream(stream), torch.autograd.set_multithreading_enabled(threaded_backward):
            return train(batches, stream.device)

    expected = train(DataLoader(data, 4), "cpu")
    loaders = [iter(DataLoader(data, 4, num_workers=1, pin_memory=True)) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for weight in pool.map(on_a_stream, range(4), loaders):
            torch.testing.assert_close(weight, expected)


def test_ctrl_c_at_any_moment_leaves_a_process_that_computes_the_same(python):
    source = """
        import random, signal, torch
        from torch import nn
        from foothill.checkpoint import checkpoint_exclude_wrapper, checkpoint_wrapper

        region = checkpoint_exclude_wrapper(nn.Linear(8, 8))
        model = checkpoint_wrapper(nn.Sequential(nn.Linear(8, 8), nn.SiLU(), region)).npu()
        x, side = torch.randn(4, 8).npu(), torch.npu.Stream()

        def train():
            gradient = torch.autograd.grad(model(x).sum(), region.weight)[0]
            side.wait_stream(torch.npu.current_stream())
            with torch.npu.stream(side):
                on_host = gradient.to("cpu", non_blocking=True)
            side.synchronize()
            return on_host

        def capture():
            graph = torch.npu.NPUGraph()
            with torch.npu.graph(graph):
                y = (x @ x.T).relu()
            graph.replay()
            return y.cpu()

        random.seed(0)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for work in (train, capture):
            expected = work()
            for _ in range(500):
                try:
                    signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 1e-3))
                    while signal.getitimer(signal.ITIMER_REAL)[0]:
                        work()
                    signal.pthread_sigmask(signal.SIG_BLOCK, [])  # Runs a handler that is due.
                except KeyboardInterrupt:
                    pass
                # An interrupt within `__exit__` skips it, for any context manager.
                torch.npu.set_stream(torch.npu.default_stream())
                torch.set_grad_enabled(True)
                torch.npu.synchronize()
                assert torch.equal(work(), expected)
    """
    python(source)


def test_exit_amid_a_capture_and_busy_threads(python):
    source = """
        import threading, torch
        x, busy = torch.ones(64, 64, device="npu"), threading.Barrier(3)
        done, kept = torch.npu.NPUGraph(), x.to("cpu", non_blocking=True)
        with torch.npu.graph(done):
            y = x + 1

        def work():
            with torch.npu.stream(torch.npu.Stream()):
                busy.wait()
                for _ in range(300):
                    (x @ x).sum().item()

        for _ in range(2):
            threading.Thread(target=work).start()
        busy.wait()
        torch.npu.set_stream(torch.npu.Stream())
        unfinished = torch.npu.NPUGraph()
        unfinished.capture_begin(capture_error_mode="thread_local")
        z = x * 2
    """
    assert python(source).stderr == ""


def test_offsets_beyond_four_gibibytes():
    buffer = torch.empty(2**32 + 8, dtype=torch.uint8, device="npu")
    buffer[-8:].fill_(3)
    side = torch.npu.Stream()
    with torch.npu.stream(side), pytest.raises(foothill.RaceError, match="bytes 4294967303"):
        buffer[-1:].add_(1)
    assert buffer[-2].item() == 3
    del buffer
    torch.npu.empty_cache()


def test_tens_of_thousands_of_arguments_events_and_pending_copies():
    values = torch.arange(20_000.0)
    rows = torch._foreach_add(values.npu().unsqueeze(1).unbind(), 1)
    downloads = [row.to("cpu", non_blocking=True) for row in rows]
    events = [torch.npu.current_stream().record_event() for _ in rows]
    events[-1].synchronize()
    assert torch.equal(torch.cat(downloads), values + 1)
    assert torch.equal(torch.cat(rows).cpu(), values + 1)
