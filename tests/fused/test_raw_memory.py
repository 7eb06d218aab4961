"""Tensors in the host's memory, and storages that point into others."""

import gc

import pytest
import torch
import torch_npu

import foothill


def test_swapped_memory_computes_and_takes_none_of_the_cards():
    before = torch.npu.memory_allocated()
    swapped = torch_npu.empty_with_swapped_memory([1000], dtype=torch.int32).fill_(3).mul_(2)
    assert swapped.is_npu and torch.npu.memory_allocated() == before
    assert swapped.cpu().tolist() == [6] * 1000
    with pytest.raises(foothill.RaceError), torch.npu.stream(torch.npu.Stream()):
        swapped.zero_()
        with torch.npu.stream(torch.npu.default_stream()):
            swapped.sum()


def test_a_moved_storage_takes_its_views_along_and_keeps_the_buffer_alive():
    tensor, buffer = torch.zeros(2, 2).npu(), torch.arange(8.0).npu()
    row = tensor[1]
    with pytest.raises(RuntimeError, match="Offsets overflow"):
        torch_npu.npu_change_data_ptr(tensor, buffer, 5)
    torch_npu.npu_change_data_ptr(tensor, buffer, 4)
    del buffer
    gc.collect()
    torch.full((8,), -1.0, device="npu")
    assert row.tolist() == [6, 7] and torch_npu.get_storage_size(tensor) == 4


def test_combined_tensors_keep_storages_of_their_own_size():
    tensors = [torch.ones(3).npu(), torch.ones(2, 2).npu()]
    torch_npu.utils.npu_combine_tensors(tensors).mul_(torch.arange(7).npu())
    assert [torch_npu.get_storage_size(each) for each in tensors] == [3, 4]
    assert tensors[1].tolist() == [[3, 4], [5, 6]]


def test_an_erased_stream_no_longer_holds_a_block_back():
    other = torch.npu.Stream()
    torch.npu.empty_cache()
    for is_erased in (True, False):
        tensor = torch.ones(1 << 20, device="npu")
        address = tensor.data_ptr()
        tensor.record_stream(other)
        if is_erased:
            torch_npu.erase_stream(tensor, other)
        with torch.npu.stream(other):
            torch.ones(1, device="npu")
        del tensor
        assert (torch.ones(1 << 20, device="npu").data_ptr() == address) == is_erased
