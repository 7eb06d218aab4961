"""Copies to and from pinned memory that the host has not waited for."""

import ctypes

import pytest
import torch

from foothill import RaceError

FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.complex64]
FLOATS += [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e8m0fnu]


def download(tensor):
    return tensor.to("cpu", non_blocking=True)


def peek(tensor):
    """Reads in a way that the checker cannot see, if the tensor shares its page."""
    data = bytearray(ctypes.string_at(tensor.data_ptr(), tensor.nbytes))
    return torch.frombuffer(data, dtype=tensor.dtype)


def download_to_a_shared_page(tensor):
    host = torch.empty(len(tensor) + 1, dtype=tensor.dtype, pin_memory=True)[1:]
    return host.copy_(tensor, non_blocking=True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_an_unseen_read_of_floats_gets_nan(dtype):
    host = download_to_a_shared_page(torch.ones(3).to(dtype).npu())
    assert peek(host).isnan().all()
    torch.npu.synchronize()
    assert host.tolist() == [1, 1, 1]


def test_integers_and_booleans_are_wrong_too():
    values = torch.tensor([0, 1], dtype=torch.int32).npu()
    numbers, truths = map(download_to_a_shared_page, (values, values.bool()))
    assert peek(numbers).view(torch.uint8).tolist() == [0xA5] * 8
    assert peek(truths).tolist() == [True, False]
    torch.npu.current_stream().record_event().synchronize()
    assert (numbers.tolist(), truths.tolist()) == ([0, 1], [False, True])


def test_each_wait_delivers_only_what_it_covers(main, side):
    host, ones = torch.zeros(4).pin_memory(), torch.ones(1).npu()
    host[:1].copy_(ones, non_blocking=True)
    first = main.record_event()
    host[1:2].copy_(ones, non_blocking=True)
    with side:
        host[2:3].copy_(ones, non_blocking=True)
    first.synchronize()
    assert peek(host).nan_to_num(-1).tolist() == [1, -1, -1, 0]
    side.synchronize()
    assert peek(host).nan_to_num(-1).tolist() == [1, -1, 1, 0]


def test_a_copy_that_the_card_cannot_leave_pending_is_complete():
    ones = torch.ones(2).npu()
    for host in (torch.zeros(2), torch.zeros(2, 2).pin_memory()[:, 0]):
        assert host.copy_(ones, non_blocking=True).tolist() == [1, 1]


def test_ordered_device_work_sees_the_true_bytes(main, side):
    values = torch.arange(6.0).npu()
    host = download(values)
    side.wait_stream(main)
    with side:
        again = host[2:].to("npu", torch.int32, non_blocking=True)
    with pytest.raises(RaceError, match="the host"):
        host.tolist()
    main.wait_stream(side)
    assert again.tolist() == [2, 3, 4, 5]
    assert download(values)[1::2].npu().tolist() == [1, 3, 5]
    assert values[download(values.long()[:2])].tolist() == [0, 1]


def test_unordered_device_work_on_pinned_memory_is_a_race(side):
    host = download(torch.ones(4, device="npu"))
    with pytest.raises(RaceError, match="data race on pinned memory"), side:
        host.npu(non_blocking=True)


def test_save_on_cpu_needs_no_host_wait():
    values = torch.randn(100, requires_grad=True)
    on_device = values.detach().npu().requires_grad_()
    with torch.autograd.graph.save_on_cpu(pin_memory=True, device_type="npu"):
        loss = on_device.sin().exp().sum()
    loss.backward()
    values.sin().exp().sum().backward()
    assert torch.equal(on_device.grad.cpu(), values.grad)


def test_a_pending_copy_keeps_its_pinned_block():
    torch.npu.host_empty_cache()
    host = torch.ones(5000).pin_memory()
    address, on_device = host.data_ptr(), host.npu(non_blocking=True)
    del host
    meanwhile = torch.zeros(5000).pin_memory()
    assert meanwhile.data_ptr() != address
    assert on_device.sum().item() == 5000
    assert torch.zeros(5000).pin_memory().data_ptr() == address


@pytest.mark.parametrize("then", ["nothing", "upload again", "free"])
def test_a_source_that_changes_too_early_is_reported_at_the_next_wait(then):
    host = torch.ones(4).pin_memory()
    on_device = host.npu(non_blocking=True)
    host.numpy()[2] = 7
    if then == "upload again":
        on_device.copy_(host, non_blocking=True)
    elif then == "free":
        del host
    with pytest.raises(RaceError, match=r"(?s)aten::copy_.*by the host.*synchronize\(\)"):
        on_device.sum().item()
    torch.npu.synchronize()


def test_a_source_may_change_after_a_wait_and_beside_the_upload(main):
    host = torch.ones(4).pin_memory()
    on_device = host[:2].npu(non_blocking=True)
    host[2:] = 5
    main.record_event().synchronize()
    host.zero_()
    assert on_device.tolist() == [1, 1]
