"""Threads, forks, long runs and the end of the process."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

RESIDENT = """
        import pathlib
        def resident():
            return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * 4096
"""


def backward_thread():
    threads = []
    leaf = torch.ones(1, device="npu", requires_grad=True)
    leaf.register_hook(lambda _: threads.append(threading.get_ident()))
    leaf.sum().backward()
    return threads[0], threading.get_ident()


def test_backward_runs_on_the_calling_thread_unless_asked_otherwise():
    with ThreadPoolExecutor(1) as pool:
        for ran_on, caller in (backward_thread(), pool.submit(backward_thread).result()):
            assert ran_on == caller
    with torch.autograd.set_multithreading_enabled(True):
        ran_on, caller = backward_thread()
    assert ran_on != caller


def test_threads_share_the_allocator():
    def work(seed):
        values = torch.randn(64, 64, generator=torch.Generator().manual_seed(seed))
        on_device = values.npu()
        for _ in range(200):
            values, on_device = (values @ values).tanh(), (on_device @ on_device).tanh()
        return torch.equal(on_device.cpu(), values)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(8)))


def test_a_fork_amid_allocations_can_still_free_and_compute_on_the_cpu(python):
    source = """
        import os, threading, torch
        inherited = [torch.ones(9, device="npu"), torch.ones(9).pin_memory()]
        inherited[0].record_stream(torch.npu.Stream())
        def churn():
            while True:
                torch.ones(100, device="npu").exp()
        threading.Thread(target=churn, daemon=True).start()
        for _ in range(50):
            if os.fork() == 0:
                inherited.clear()
                os._exit(int(torch.conv1d(torch.ones(2, 2, 30), torch.ones(2, 2, 3)).max() != 6))
            assert os.wait()[1] == 0
        os._exit(0)
    """
    python(source, timeout=120)


@pytest.mark.parametrize(
    "last",
    [
        "loss.backward()",
        "torch.autograd.set_multithreading_enabled(True); loss.backward()",
        "threading.Thread(target=loss.backward).start()",
        "x.record_stream(s); kept = s.record_event(), x.to('cpu', non_blocking=True)",
        "atexit.register(lambda: (x + 1).cpu()); x.cycle = x; sys.exit(0)",
    ],
)
def test_the_process_exits_cleanly(python, last):
    # One core and a long switch interval make any race with the interpreter's end certain.
    source = f"""
        import atexit, os, sys, threading, torch
        os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])
        sys.setswitchinterval(10)
        x, s = torch.ones(4, device="npu", requires_grad=True), torch.npu.Stream()
        y = x * 2
        y.register_hook(lambda gradient: gradient + 1)
        loss = y.sum()
        del y
        {last}
    """
    assert python(source).stderr == ""


def test_host_memory_is_flat_over_ten_thousand_steps(python):
    source = """
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Dropout()).npu()
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
        for step in range(11_000):
            if step == 1000:
                before = resident()
            batch = torch.ones(1 + step % 50, 8).pin_memory().npu(non_blocking=True)
            model(batch).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
        print(resident() - before)
    """
    assert int(python(RESIDENT + source).stdout) < 2**20


def test_the_trail_of_a_growing_tensor_does_not_stay_in_host_memory(python):
    source = """
        import torch
        cache = step = torch.ones(2**19, device="npu")
        before = resident()
        for _ in range(40):
            cache = torch.cat([cache, step])
        assert torch.npu.memory_reserved() > 15 * cache.nbytes
        print((resident() - before) / cache.nbytes)
    """
    assert float(python(RESIDENT + source).stdout) < 4
