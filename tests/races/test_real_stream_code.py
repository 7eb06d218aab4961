"""Correct code that uses streams is silent, and each wait that it needs is missed when it goes."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

from foothill import RaceError


def make_model(device):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh()).to(device)


def train(model, batches, context=contextlib.nullcontext):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in batches:
        with context():
            loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return model[0].weight.detach().cpu()


DATA = torch.randn(12, 16, 32, generator=torch.Generator().manual_seed(0))


def expected():
    return train(make_model("cpu"), DATA)


def prefetch(without):
    """Uploads each batch on a side stream, through one pinned buffer, a step ahead of its use."""
    main, side = torch.npu.current_stream(), torch.npu.Stream()
    staging, uploaded = torch.empty_like(DATA[0]).pin_memory(), torch.npu.Event()

    def start(batch):
        if without != "staging is free":
            uploaded.synchronize()
        staging.copy_(batch)
        with side:
            on_device = staging.npu(non_blocking=True)
            uploaded.record()
        return on_device

    ahead = start(DATA[0])
    for following in [*DATA[1:], None]:
        if without != "batch is there":
            main.wait_stream(side)
        if without != "record_stream":
            ahead.record_stream(main)
        yield ahead
        ahead = None if following is None else start(following)
    side.synchronize()


def test_a_prefetcher_is_silent():
    assert torch.equal(train(make_model("npu"), prefetch(without=None)), expected())


@pytest.mark.parametrize("wait", ["staging is free", "batch is there", "record_stream"])
def test_a_prefetcher_without_one_wait(wait):
    with pytest.raises(RaceError):
        train(make_model("npu"), prefetch(without=wait))


def offloading(without):
    """Moves saved activations to pinned memory and back, on a side stream."""
    main, side = torch.npu.current_stream(), torch.npu.Stream()

    def pack(tensor):
        if tensor.shape != DATA[0].shape:
            return tensor
        if without != "activation is computed":
            side.wait_stream(main)
        with side:
            host = tensor.detach().to("cpu", non_blocking=True)
        if without != "record_stream on the way down":
            tensor.record_stream(side)
        return host

    def unpack(packed):
        if packed.is_npu:
            return packed
        with side:
            tensor = packed.npu(non_blocking=True)
        if without != "activation is back":
            main.wait_stream(side)
        if without != "record_stream on the way up":
            tensor.record_stream(main)
        return tensor

    return lambda: torch.autograd.graph.saved_tensors_hooks(pack, unpack)


def test_offloading_is_silent():
    assert torch.equal(train(make_model("npu"), DATA.npu(), offloading(without=None)), expected())


@pytest.mark.parametrize(
    "wait",
    [
        "activation is computed",
        "record_stream on the way down",
        "activation is back",
        "record_stream on the way up",
    ],
)
def test_offloading_without_one_wait(wait):
    with pytest.raises(RaceError):
        train(make_model("npu"), DATA.npu(), offloading(without=wait))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_pinned_data_loader_is_silent(workers):
    loader = DataLoader(DATA.flatten(0, 1), batch_size=16, num_workers=workers, pin_memory=True)
    batches = (batch.npu(non_blocking=True) for batch in loader)
    assert torch.equal(train(make_model("npu"), batches), expected())


@pytest.mark.parametrize("threaded_backward", [False, True])
def test_eight_threads_on_their_own_streams_are_silent(threaded_backward):
    data, models = DATA.npu(), [make_model("npu") for _ in range(8)]

    def work(model):
        with torch.npu.Stream(), torch.autograd.set_multithreading_enabled(threaded_backward):
            return train(model, data)

    with ThreadPoolExecutor(8) as pool:
        assert all(torch.equal(weight, expected()) for weight in list(pool.map(work, models)))


def test_host_memory_is_flat_over_a_million_ops(python):
    source = """
        import pathlib, torch
        def resident():
            return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * 4096

        main, side = torch.npu.current_stream(), torch.npu.Stream()
        x, host = torch.ones(64, 64).npu(), torch.ones(64).pin_memory()
        for step in range(11_000):  # 100 ops each, and the host never waits.
            if step == 1000:
                before = resident()
            column = x[: 1 + step % 61, step % 64]
            for _ in range(97):
                result = column.neg()
            side.wait_stream(main)
            with side:
                host[: len(result)].copy_(result, non_blocking=True)
                column.copy_(host[: len(result)], non_blocking=True).neg_()
            result.record_stream(side)
            main.wait_stream(side)
        print(resident() - before)
    """
    assert int(python(source).stdout) < 2 * 2**20
