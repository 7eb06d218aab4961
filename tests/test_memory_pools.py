"""`MemPool`, `use_mem_pool` and `memory_snapshot`."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch


def holds(segments, tensor):
    return any(0 <= tensor.data_ptr() - s["address"] < s["total_size"] for s in segments)


def test_a_pool_serves_its_thread_and_card_inside_the_block():
    pool = torch.npu.MemPool()
    with torch.npu.use_mem_pool(pool), ThreadPoolExecutor(1) as other:
        assert pool.use_count() == 2
        inside = torch.ones(8, device="npu")
        result = inside + 1
        outside = [
            torch.ones(8, device="npu:1"),
            other.submit(torch.ones, 8, device="npu").result(),
        ]
    outside.append(inside + 1)
    assert pool.use_count() == 1
    assert all(holds(pool.snapshot(), each) for each in (inside, result))
    assert not any(holds(pool.snapshot(), each) for each in outside)


def test_a_pool_keeps_its_segments_until_it_is_gone():
    gc.collect()
    torch.npu.empty_cache()
    before, pool = torch.npu.memory_reserved(), torch.npu.MemPool()
    with torch.npu.use_mem_pool(pool):
        torch.empty(8, device="npu")
    torch.npu.empty_cache()
    assert torch.npu.memory_reserved() == before + 2 * 2**20
    del pool
    torch.npu.empty_cache()
    assert torch.npu.memory_reserved() == before


def test_the_snapshot_adds_up_to_the_statistics():
    gc.collect()
    kept = [torch.empty(size, device="npu") for size in (3, 1000, 2**19, 2**22, 70)][::2]
    segments = [each for each in torch.npu.memory_snapshot() if each["device"] == 0]
    assert sum(each["total_size"] for each in segments) == torch.npu.memory_reserved()
    assert sum(each["allocated_size"] for each in segments) == torch.npu.memory_allocated()
    blocks = {block["address"]: block for each in segments for block in each["blocks"]}
    for block, tensor in ((blocks[tensor.data_ptr()], tensor) for tensor in kept):
        assert (block["state"], block["requested_size"]) == ("active_allocated", tensor.nbytes)


def test_an_allocator_from_a_library_is_refused():
    with pytest.raises(NotImplementedError, match="allocators from a shared library"):
        torch.npu.memory.NPUPluggableAllocator("liballoc.so", "my_malloc", "my_free")
    with pytest.raises(NotImplementedError, match="MemPool with allocator"):
        torch.npu.MemPool(object())
