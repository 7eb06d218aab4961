"""`torch_npu.utils`, and the smaller names of `torch.npu`."""

import concurrent.futures
import os
import threading

import pytest
import torch
import torch.nn.functional as F
import torch_npu
from torch.utils.flop_counter import FlopCounterMode
from torch_npu import utils


def test_combined_tensors_share_one_buffer():
    layer = torch.nn.Linear(3, 2).npu()
    tensors = list(layer.parameters())
    values = torch.cat([each.detach().flatten() for each in tensors])
    combined = utils.npu_combine_tensors(tensors)
    assert combined.equal(values) and utils.is_combined_tensor_valid(combined, tensors)
    utils.get_part_combined_tensor(combined, 6, 2).fill_(7)
    assert layer(torch.zeros(3).npu()).tolist() == [7, 7]
    assert not utils.is_combined_tensor_valid(combined, [values])
    assert utils.npu_combine_tensors([]) is None
    with pytest.raises(RuntimeError, match="must have the same dtype"):
        utils.npu_combine_tensors([values, values.half()])
    with pytest.raises(RuntimeError, match="do not lie within"):
        utils.get_part_combined_tensor(combined, 7, 2)


def test_flops_are_those_that_pytorch_counts_on_the_cpu():
    def step(device):
        layers = torch.nn.Sequential(torch.nn.Conv1d(2, 4, 3), torch.nn.Linear(6, 5)).to(device)
        layers(torch.ones(3, 2, 8, device=device)).sum().backward()

    with FlopCounterMode(display=False) as theirs:
        step("cpu")
    counter = utils.FlopsCounter()
    counter.start()
    try:
        step("npu")
        step("cpu")
        counter.pause()
        step("npu")
        counter.resume()
        assert counter.get_flops() == [theirs.get_total_flops(), 2 * theirs.get_total_flops()]
    finally:
        counter.stop()
    step("npu")
    assert counter.get_flops() == [0, 0]


def test_flops_of_attention():
    def count(attend, *shape):
        counter, x = utils.FlopsCounter(), torch.ones(shape, device="npu", requires_grad=True)
        counter.start()
        try:
            attend(x, x, x).sum().backward()
            return counter.get_flops()[0]
        finally:
            counter.stop()

    def fused(layout, **more):
        return lambda *operands: torch_npu.npu_fusion_attention(*operands, 4, layout, **more)[0]

    # Two products forward and four backward, each over batch, heads, both lengths and the width.
    expected = 6 * 2 * 4 * 6 * 6 * 8
    assert count(F.scaled_dot_product_attention, 2, 4, 6, 8) == expected
    assert count(fused("SBH"), 6, 2, 32) == expected
    assert (
        count(fused("TND", actual_seq_qlen=[6, 12], actual_seq_kvlen=[6, 12]), 12, 4, 8) == expected
    )


def test_save_async_saves_the_values_of_the_call(tmp_path):
    x = torch.ones(3, device="npu")
    utils.save_async({"x": x}, tmp_path / "saved.pt")
    x.zero_()
    for thread in threading.enumerate():
        if thread.name == "save_async":
            thread.join()
    assert torch.load(tmp_path / "saved.pt")["x"].tolist() == [1, 1, 1]


def test_thread_affinity():
    cores = os.sched_getaffinity(0)

    def bind():
        utils.set_thread_affinity([max(cores), max(cores)])
        bound = os.sched_getaffinity(0)
        utils.reset_thread_affinity()
        return bound, os.sched_getaffinity(0)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        assert pool.submit(bind).result() == ({max(cores)}, cores)
    for wrong in ([], [1], [2, 1], [[0, 1], 2], "0-3"):
        with pytest.raises(ValueError, match="Invalid core range"):
            utils.set_thread_affinity(wrong)


def test_overflow():
    assert torch.npu.utils.npu_check_overflow(torch.full((2,), 6e4).half().npu() * 2)
    assert not torch.npu.utils.npu_check_overflow(torch.full((2,), 6e4).half().npu())
    with pytest.raises(RuntimeError, match="please use npu_check_overflow"):
        torch.npu.get_npu_overflow_flag()


def test_a_raw_block_counts_as_allocated():
    before, side = torch.npu.memory_allocated(1), torch.npu.SyncLaunchStream(1)
    address = torch.npu.caching_allocator_alloc(1000, 1, side)
    assert torch.npu.memory_allocated(1) == before + 1536
    segment = max(
        (s for s in torch.npu.memory_snapshot() if s["address"] <= address),
        key=lambda s: s["address"],
    )
    assert segment["stream"] == side.npu_stream
    torch.npu.caching_allocator_delete(address)
    assert torch.npu.memory_allocated(1) == before
    with pytest.raises(RuntimeError, match="invalid device pointer"):
        torch.npu.caching_allocator_delete(address)


@pytest.mark.filterwarnings("ignore:TypedStorage is deprecated")
def test_typed_storages():
    storage = torch.npu.HalfStorage([1, 2])
    assert (storage.device.type, storage.dtype, storage.tolist()) == ("npu", torch.half, [1, 2])
    assert isinstance(torch.ones(1).npu().storage(), torch.npu.FloatStorage)
    assert not isinstance(torch.ones(1).storage(), torch.npu.FloatStorage)


def test_a_deterministic_stretch_holds_in_backward_too():
    seen = []

    def note(tensor):
        seen.append(torch.are_deterministic_algorithms_enabled())
        tensor.register_hook(lambda _: seen.append(torch.are_deterministic_algorithms_enabled()))
        return tensor * 2

    x = note(torch.ones(1, device="npu", requires_grad=True))
    x = note(torch.npu.enable_deterministic_with_backward(x) * 2)
    note(torch.npu.disable_deterministic_with_backward(x) * 2).sum().backward()
    assert seen == [False, True, False] * 2


def test_a_limit_on_a_card_is_set_once_and_its_streams_follow(monkeypatch):
    monkeypatch.setattr("foothill.npu.tuning._device_limits", {})
    whole = torch.npu.get_device_limit(1)
    torch.npu.set_device_limit(1, cube_num=3)
    assert torch.npu.get_stream_limit(torch.npu.default_stream(1)) == whole | {"cube_core_num": 3}
    assert torch.npu.get_device_limit(0) == whole
    with pytest.raises(RuntimeError, match="only set this interface once"):
        torch.npu.set_device_limit(0, vector_num=1)


def test_the_path_manager_removes_a_folder_and_not_a_links_target(tmp_path):
    from torch_npu.utils._path_manager import PathManager

    folder, link = tmp_path / "a" / "b", tmp_path / "link"
    PathManager.make_dir_safety(str(folder))
    link.symlink_to(folder)
    with pytest.raises(OSError, match="symbolic link"):
        PathManager.remove_path_safety(str(link))
    PathManager.remove_path_safety(str(folder.parent))
    assert not folder.parent.exists()
