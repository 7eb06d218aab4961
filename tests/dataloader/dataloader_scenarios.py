"""Programs that start helper processes or die, and so need a process of their own.

Usage: dataloader_scenarios.py FUNCTION [ARGUMENT...]
"""

import os
import resource
import signal
import sys
import time

import torch
import torch.multiprocessing as mp
from torch.testing import assert_close
from torch.utils.data import DataLoader, Dataset
from torch.utils.data._utils import signal_handling, worker


class Rows(Dataset):
    """Row i is [i, i, i] on `device`, with the id of the process that made it."""

    def __init__(self, device):
        self.device = device

    def __len__(self):
        return 6

    def __getitem__(self, index):
        return torch.full((3,), float(index), device=self.device), os.getpid()


def check_epoch(loader, device, pinned=False):
    """Move an epoch to `device`, compare it with the data set, and return the workers' ids."""
    batches, pids = zip(*loader, strict=True)
    assert all(batch.is_pinned() == pinned for batch in batches)
    if pinned:
        batches = [batch.to(device, non_blocking=True) for batch in batches]
    assert_close(torch.cat(batches), torch.arange(6.0, device=device)[:, None].expand(6, 3))
    return set(torch.cat(pids).tolist())


def pinned_persistent_workers(method):
    torch.ones(1, device="npu")
    loader = DataLoader(
        Rows("cpu"),
        batch_size=2,
        num_workers=1,
        pin_memory=True,
        persistent_workers=True,
        multiprocessing_context=method,
    )
    first, second = (check_epoch(loader, "npu", pinned=True) for _ in range(2))
    assert first == second != {os.getpid()}


def workers_that_use_the_device(method):
    torch.ones(1, device="npu")
    loader = DataLoader(Rows("npu:1"), batch_size=2, num_workers=1, multiprocessing_context=method)
    assert check_epoch(loader, "npu:1") != {os.getpid()}


def _messages():
    matrix = torch.arange(12.0, device="npu:1").view(3, 4)
    return {
        "matrix": matrix,
        "view": matrix.t()[1:, ::2],
        "bfloat16": matrix.to("npu:0", torch.bfloat16),
        "bool": matrix > 5,
        "scalar": torch.tensor(7, device="npu"),
        "empty": torch.empty(0, 2, device="npu:1"),
        "leaf": torch.ones(2, device="npu", requires_grad=True),
        "parameter": torch.nn.Parameter(torch.ones(2, device="npu")),
    }


def _check_messages(received):
    expected = _messages()
    assert_close(received, expected, rtol=0, atol=0, check_stride=True)
    for name, tensor in expected.items():
        assert type(received[name]) is type(tensor), name
        assert received[name].requires_grad == tensor.requires_grad, name
    storages = {received[name].untyped_storage().data_ptr() for name in ("matrix", "view")}
    assert len(storages) == 1


def _echo(argument, inbox, outbox):
    _check_messages(argument)
    received = inbox.get()
    _check_messages(received)
    outbox.put(_messages())
    argument["matrix"].zero_()
    received["matrix"].zero_()
    inbox.get()  # The parent fetches the bytes from this process, which must still be there.


def tensors_between_processes():
    context = mp.get_context("spawn")
    inbox, outbox, sent = context.Queue(), context.Queue(), _messages()
    child = context.Process(target=_echo, args=(sent, inbox, outbox), daemon=True)
    child.start()
    inbox.put(sent)
    _check_messages(outbox.get(timeout=60))
    inbox.put(None)
    child.join()
    assert child.exitcode == 0
    _check_messages(sent)  # The child zeroed copies.


def _forked_loader(**options):
    return DataLoader(Rows("cpu"), 2, num_workers=2, multiprocessing_context="fork", **options)


def parent_dies():
    worker.MP_STATUS_CHECK_INTERVAL = 0.05
    batches = iter(_forked_loader(pin_memory=True))
    # A batch from each worker shows that its watchdog knows this process as the parent.
    print("workers", len({int(next(batches)[1][0].npu()) for _ in range(2)}), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


def _watch_parent(watching):
    watchdog = worker.ManagerWatchdog()
    print("parent alive:", watchdog.is_alive(), flush=True)
    watching.set()
    while watchdog.is_alive():
        time.sleep(0.01)
    print("parent alive:", watchdog.is_alive(), flush=True)


def watchdog_outlives_parent():
    torch.ones(1, device="npu")
    context = mp.get_context("fork")
    watching = context.Event()
    context.Process(target=_watch_parent, args=(watching,)).start()
    watching.wait()
    os.kill(os.getpid(), signal.SIGKILL)


def _die(number):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.kill(os.getpid(), number)


def fatal_signals_in_workers():
    for number in (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGKILL):
        loader = DataLoader(
            [number],
            num_workers=1,
            collate_fn=lambda batch: _die(batch[0]),
            pin_memory=True,
            multiprocessing_context="fork",
        )
        try:
            list(loader)
        except RuntimeError as error:
            print(number.name, "->", error.__cause__ or error, flush=True)
        check_epoch(_forked_loader(pin_memory=True), "npu", pinned=True)


def signal_handlers_installed_directly():
    signal_handling._set_worker_signal_handlers()
    print("sum", torch.ones(3, device="npu").sum().item(), flush=True)
    _die(signal.SIGSEGV)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
