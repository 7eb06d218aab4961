"""The host touches the target of a download before it has waited for it."""

import copy
import inspect
import json
import mmap
import pickle
import random
import signal
import socket
import sys
import textwrap
import threading
import zlib

import numpy as np
import pytest
import torch

import foothill
from foothill import RaceError

PAGE = mmap.PAGESIZE // 4  # In floats.


def pending(size=8, start=0, stop=None):
    """A pinned tensor of zeros, with a download of ones to `start:stop`."""
    host = torch.zeros(size).pin_memory()
    target = host[start:stop]
    target.copy_(torch.ones(len(target), device="npu"), non_blocking=True)
    return host


DOWNLOAD_LINE = inspect.getsourcelines(pending)[1] + 4


@pytest.fixture(params=["a block of its own", "a shared page", "across pages"])
def target(request):
    if request.param == "a block of its own":
        return pending(4)
    if request.param == "a shared page":
        return pending(16, 3, 7)[3:7]
    return pending(4 * PAGE, 3, 3 * PAGE + 7)[3 : 3 * PAGE + 7]


def finding(access, *arguments):
    """The text of the error, which comes at the latest with the next call into Foothill."""
    with pytest.raises(RaceError) as caught:
        access(*arguments)
        torch.zeros(1, device="npu")
    return str(caught.value)


READS = {
    "mul": lambda t: t * 2,
    "sum": lambda t: t.sum(),
    "clone": lambda t: t.clone(),
    "convert": lambda t: t.double(),
    "cat": lambda t: torch.cat([torch.ones(0), t]),
    "matmul": lambda t: t[None] @ t[:, None],
    "index": lambda t: t[[0, 2]],
    "an unlisted op": lambda t: torch.nn.functional.avg_pool1d(t[None], 2),
    "foreach": lambda t: torch._foreach_add([t], 1),
    "item": lambda t: t[-1].item(),
    "bool": lambda t: bool(t[0]),
    "tolist": lambda t: t.tolist(),
    "print": lambda t: str(t),
    "numpy element": lambda t: t.numpy()[1],
    "numpy list index": lambda t: t.numpy()[[1]],
    "numpy operator": lambda t: t.numpy()[::-1] + 1,
    "numpy sum": lambda t: np.sum(t.numpy()),
    "numpy tolist": lambda t: t.numpy().reshape(2, -1).T.tolist(),
    "numpy loop": lambda t: next(iter(t.numpy())),
    "numpy function": lambda t: np.concatenate([t.numpy(), [1]]),
    "through numpy and back": lambda t: torch.from_numpy(t.numpy()).max(),
}
WRITES = {
    "zero_": lambda t: t.zero_(),
    "setitem": lambda t: t.__setitem__(1, 5),
    "copy_": lambda t: t.copy_(torch.ones(len(t))),
    "out": lambda t: torch.neg(torch.ones(len(t)), out=t),
    "numpy setitem": lambda t: t.numpy().__setitem__(2, 5),
    "numpy fill": lambda t: t.numpy().fill(5),
    "numpy out": lambda t: np.negative(np.ones(len(t)), out=t.numpy()),
}


@pytest.mark.parametrize("name", [*READS, *WRITES])
def test_it_is_a_race_with_both_lines(target, name):
    access = (READS | WRITES)[name]
    _, first, second, advice = finding(access, target).splitlines()
    assert first.split()[:2] == ["write", "aten::copy_"] and first.endswith(f":{DOWNLOAD_LINE}")
    assert second.split()[0] in ("read" if name in READS else "write", "access")
    assert second.endswith(f"test_early_host_access.py:{access.__code__.co_firstlineno}")
    assert advice.endswith("<stream 0>.synchronize().")


@pytest.mark.parametrize("name", [*READS, *WRITES])
def test_after_the_wait_it_is_none(target, name):
    torch.npu.current_stream().synchronize()
    assert target.eq(1).all()
    (READS | WRITES)[name](target)
    torch.npu.synchronize()


def test_views_and_metadata_are_no_access(target):
    views = [target[1:], target.view(2, -1).t(), target.detach(), target.contiguous()]
    views += [target.float(), target.cpu(), target.pin_memory(), +target, *target.chunk(2)]
    arrays = [target.numpy()[1:], np.asarray(target), target.numpy()[0, ...]]
    arrays += [np.reshape(target.numpy(), (2, -1)), target.numpy().astype("f4", copy=False)]
    torch.zeros_like(target), target.new_ones(2), np.empty_like(arrays[0]), target.to("meta")
    torch.ones(1).expand_as(target), target.is_set_to(target), target[:1] + torch.ones(0)
    target.copy_(target.detach())
    target[[]], target.numpy()[[]], torch.empty(0).set_(target), memoryview(arrays[0])
    torch.npu.synchronize()
    assert all((each == 1).all() for each in views + arrays)


@pytest.mark.parametrize("seed", range(4))
def test_it_is_exact_to_the_byte(seed):
    rng = random.Random(seed)
    size = 3 * mmap.PAGESIZE
    host, ones = torch.zeros(size, dtype=torch.uint8).pin_memory(), torch.ones(size).byte().npu()
    array = host.numpy()
    readers = [lambda s: host[s].sum(), lambda s: host[s].tolist(), lambda s: array[s].max()]
    for _ in range(100):
        start = rng.choice([0, mmap.PAGESIZE]) + rng.randrange(3) * rng.randrange(40)
        stop = start + rng.choice([1, 3, 50, mmap.PAGESIZE, mmap.PAGESIZE + 9])
        host[start:stop].copy_(ones[start:stop], non_blocking=True)
        for _ in range(4):  # A neighbour's use leaves the check armed.
            first = max(0, rng.choice([start, stop]) + rng.randint(-9, 5))
            part = slice(first, first + rng.randint(1, 12), rng.randint(1, 5))
            if set(range(size)[part]) & set(range(start, stop)):
                finding(rng.choice(readers), part)
                break
            rng.choice(readers)(part)
        torch.npu.synchronize()


def test_an_op_that_picks_only_neighbours_is_no_race():
    host = pending(8, 2, 4)
    rows, mask = torch.tensor([0, 5]), torch.arange(8) > 5
    host[rows], host.gather(0, rows), host[mask], host.numpy()[[0, 5]], host.numpy().item(0)
    host.index_fill_(0, rows, 7).masked_fill_(mask, 9)
    np.add(host.numpy(), 1, out=host.numpy(), where=mask.numpy())
    torch.npu.synchronize()
    assert host.tolist() == [7, 0, 1, 1, 0, 7, 10, 10]


def test_system_calls_work_on_neighbours_and_on_finished_ranges(tmp_path, main):
    host = pending(4 * PAGE, 0, PAGE + 4)
    finished = main.record_event()
    host[PAGE + 4 : 3 * PAGE + 4].copy_(torch.ones(2 * PAGE, device="npu"), non_blocking=True)
    finished.synchronize()
    for part in (host[: PAGE + 4].numpy(), host[3 * PAGE + 4 :].numpy()):
        with (tmp_path / "file").open("w+b", buffering=0) as file:
            assert file.write(part) == part.nbytes
            file.seek(0)
            assert file.readinto(part) == part.nbytes
        sender, receiver = socket.socketpair()
        with sender, receiver:
            assert sender.send(part[-4:]) == receiver.recv_into(part[:4]) == 16
    assert "aten::item" in finding(lambda: host[PAGE + 4].item())


def test_compiled_code_is_caught_on_a_guarded_page():
    view = memoryview(pending(3 * PAGE, 1).numpy())
    assert "host code" in finding(zlib.crc32, view[-1:])


def test_on_a_shared_page_compiled_code_reads_poison_and_its_write_is_found():
    view = memoryview(pending(8, 2, 4).numpy())
    assert np.isnan(view[2])
    view[3] = 5
    with pytest.raises(RaceError, match=r"write  host code .* between that line and "):
        torch.npu.synchronize()


def test_another_thread_is_caught():
    reader = threading.Thread(target=zlib.crc32, args=[pending(4 * PAGE).numpy()])
    assert "host code" in finding(lambda: (reader.start(), reader.join()))


def test_a_download_in_a_replay_is_watched():
    host, ones, graph = torch.zeros(4).pin_memory(), torch.ones(2).npu(), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        host[:2].copy_(ones, non_blocking=True)
    for _ in range(2):
        graph.replay()
        assert host[2:].tolist() == [0, 0]
        assert "tolist" in finding(host.tolist)


@pytest.mark.parametrize("read", [READS["sum"], lambda t: zlib.crc32(t.numpy())])
def test_an_allowed_reader_gets_true_values_and_hides_no_other(read):
    host = pending(4)
    with foothill.allow(at=f"test_early_host_access.py:{read.__code__.co_firstlineno}"):
        assert read(host) == read(torch.ones(4))
    torch.zeros(1, device="npu")
    assert "aten::mul" in finding(READS["mul"], host)


def test_more_downloads_than_guards_are_still_checked():
    source = torch.ones(2, device="npu")
    hosts = [source.to("cpu", non_blocking=True) for _ in range(5000)]
    assert "tolist" in finding(hosts[-1].tolist)


def test_an_array_over_pinned_memory_acts_like_any_other():
    array, plain = torch.arange(6.0).pin_memory().numpy(), torch.arange(6.0).numpy()
    unrelated = pending()
    for use in (np.sort, np.cumsum, copy.deepcopy, lambda a: a[[1]], lambda a: a * a, np.ones_like):
        assert type(use(array)) is np.ndarray and repr(use(array)) == repr(use(plain))
    assert (repr(array), pickle.dumps(array)) == (repr(plain), pickle.dumps(plain))
    assert np.add(array, 1, out=array) is array and array.mean() == 3.5
    assert type(unrelated.numpy()) is np.ndarray
    torch.npu.synchronize()


def test_such_an_array_can_enter_a_compiled_function():
    double = torch.compile(lambda array: array * 2, backend="eager", fullgraph=True)
    assert double(torch.ones(2).pin_memory().numpy()).tolist() == [2, 2]


START = """
import ctypes, faulthandler, multiprocessing, os, signal, torch, zlib
def start(size=4):
    return torch.ones(size, device="npu").to("cpu", non_blocking=True)
"""


def run(python, source, *options, **keywords):
    return python(START + textwrap.dedent(source), options, check=False, **keywords)


@pytest.mark.parametrize(("mode", "exit_code"), [("error", 1), ("warn", 0)])
def test_the_last_findings_of_a_process_are_not_lost(python, tmp_path, mode, exit_code):
    source = """
        host = start()
        print(host.numpy().sum())
        host.max()
    """
    result = run(python, source, "--races", mode, "--report", tmp_path / "r.json")
    assert (result.returncode, result.stdout) == (exit_code, "4.0\n")
    assert "data race on pinned memory" in result.stderr
    races = json.loads((tmp_path / "r.json").read_text())["races"]
    assert [(race["line"], race["op"]) for race in races] == [(7, "host code"), (8, "aten::max")]


def test_forked_children_answer_for_their_own_races_only(python):
    source = """
        def exit_code_of(work):
            child = multiprocessing.get_context("fork").Process(target=work)
            child.start()
            child.join()
            return child.exitcode

        print(exit_code_of(lambda: start().sum()))
        host = start()
        host.sum()
        print(exit_code_of(lambda: torch.ones(2).sum()))
        raise SystemExit(7)
    """
    result = run(python, source)
    assert (result.returncode, result.stdout) == (7, "1\n0\n")
    assert result.stderr.count("RaceError") == 2


def test_openmp_workers_are_caught_under_faulthandler(python):
    source = """
        torch.set_num_threads(2)
        earlier = start()
        faulthandler.enable()
        host, rows = torch.zeros(1 << 18).pin_memory(), torch.arange(1 << 18)
        host[-5000:].copy_(torch.ones(5000, device="npu"), non_blocking=True)
        host[rows]
        torch.npu.synchronize()
    """
    result = run(python, source)
    assert result.returncode == 1 and "aten::index  the host  <string>:11\n" in result.stderr


@pytest.mark.parametrize(
    "crash",
    [
        "ctypes.string_at(8)",
        "ctypes.memset(ctypes.CDLL(None).abs, 0, 1)",
        "os.kill(os.getpid(), signal.SIGSEGV)",
    ],
)
def test_a_real_crash_still_reaches_faulthandler_once(python, crash):
    source = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        first = start()
        faulthandler.enable()
        second = start()
        {crash}
    """
    result = run(python, source, timeout=120)
    assert result.returncode == -signal.SIGSEGV
    assert result.stderr.count("Fatal Python error: Segmentation fault") == 1


def test_pytest_blames_the_test_that_read_too_early(command, tmp_path):
    tests = "def test_early():\n    start().sum()\ndef test_next():\n    start()\n"
    (tmp_path / "test_it.py").write_text(START + tests)
    result = command(sys.executable, "-m", "pytest", "--foothill", cwd=tmp_path, check=False)
    assert "FAILED test_it.py::test_early" in result.stdout and "1 passed" in result.stdout
