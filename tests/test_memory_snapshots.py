"""The allocator's history, against its own statistics and PyTorch's viewer."""

import gc
import pickle
import random
import sys

import pytest
import torch
from torch.cuda import _memory_viz
from torch.npu.memory import _dump_snapshot, _record_memory_history, _snapshot

MiB = 2**20


@pytest.fixture(autouse=True)
def history():
    gc.collect()
    torch.npu.empty_cache()
    _record_memory_history()
    yield
    _record_memory_history(None)


def entries(card=0):
    return _snapshot()["device_traces"][card]


def block_of(tensor):
    blocks = (block for segment in torch.npu.memory_snapshot() for block in segment["blocks"])
    return next(block for block in blocks if block["address"] == tensor.data_ptr())


def allocate(size, card=0):
    return torch.empty(size, dtype=torch.uint8, device=f"npu:{card}")


def test_an_allocation_has_its_call_stack():
    tensor, line = allocate(1000, card=1), sys._getframe().f_lineno
    entry = entries(1)[-1]
    assert (entry["action"], entry["addr"], entry["size"]) == ("alloc", tensor.data_ptr(), 1000)
    assert entry["frames"][0]["name"] == "allocate"
    here = {"filename": __file__, "line": line, "name": "test_an_allocation_has_its_call_stack"}
    assert entry["frames"][1] == here
    assert block_of(tensor)["frames"] == entry["frames"]
    assert block_of(tensor + 1)["frames"][0]["name"] == here["name"]


def test_replaying_the_history_gives_the_statistics():
    def counters():
        stats = torch.npu.memory_stats()
        return [stats[f"{name}_bytes.all.current"] for name in ("requested", "reserved")]

    numbers, kept, (requested, reserved) = random.Random(0), [], counters()
    for _ in range(200):
        if (choice := numbers.random()) < 0.5:
            kept.append(allocate(numbers.choice([1, 700, MiB, 3 * MiB]))[:64].clone())
            kept.append(allocate(numbers.randrange(1, 4 * MiB)))
        elif choice < 0.95 and kept:
            del kept[numbers.randrange(len(kept))]
        else:
            torch.npu.empty_cache()
    for entry in entries():
        requested += entry["size"] * {"alloc": 1, "free_completed": -1}.get(entry["action"], 0)
        reserved += entry["size"] * {"segment_alloc": 1, "segment_free": -1}.get(entry["action"], 0)
    assert [requested, reserved] == counters()


def test_a_free_completes_when_the_other_stream_is_done():
    tensor, side = allocate(512), torch.npu.Stream()
    tensor.record_stream(side)
    with torch.npu.stream(side):
        tensor.zero_()
    del tensor
    assert entries()[-1]["action"] == "free_requested"
    torch.npu.empty_cache()
    assert [entry["action"] for entry in entries()].count("free_completed") == 1


def test_running_out_of_memory_is_an_entry():
    free, total = torch.npu.mem_get_info()
    with pytest.raises(torch.OutOfMemoryError):
        allocate(2 * total)
    entry = entries()[-1]
    assert (entry["action"], entry["device_free"]) == ("oom", free) and "addr" not in entry
    assert entry["size"] >= 2 * total and entry["frames"][0]["name"] == "allocate"


def test_what_each_setting_keeps():
    _record_memory_history(max_entries=2)
    tensors = [allocate(size) for size in (1, 2, 3)]
    assert [entry["size"] for entry in entries()] == [2, 3]
    _record_memory_history(context="state")
    assert block_of(allocate(4))["frames"] and not entries()[-1]["frames"]
    _record_memory_history("state")
    assert block_of(allocate(4))["frames"] and not entries()
    _record_memory_history(context=None)
    assert not block_of(allocate(4))["frames"] and entries()
    _record_memory_history(None)
    assert not block_of(tensors[0])["frames"] and not entries()
    with pytest.raises(RuntimeError, match="expected enabled to be one of"):
        _record_memory_history("everything")
    with pytest.raises(ValueError, match="max_entries must not be negative"):
        _record_memory_history(max_entries=-1)


def test_pytorchs_viewer_reads_the_file(tmp_path):
    model = torch.nn.Linear(600, 600).npu()
    model(torch.ones(4, 600).npu()).sum().backward()
    _dump_snapshot(tmp_path / "snapshot.pickle")
    snapshot = pickle.loads((tmp_path / "snapshot.pickle").read_bytes())
    reserved = sum(map(torch.npu.memory_reserved, range(2)))
    assert f"total_reserved: {_memory_viz.Bytes(reserved)}" in _memory_viz.segsum(snapshot)
    assert "del " in _memory_viz.trace(snapshot)
    assert "test_memory_snapshots.py" in _memory_viz.memory(snapshot, format_flamegraph=str)
