"""What the vendor's Python layer and runtime check, and its ways to look into a graph."""

import copy
import ctypes
import time

import pytest
import torch
import torch_npu

import foothill
from foothill.npu import _acl_config


def test_an_external_stream_runs_work_and_cannot_be_waited_for():
    runtime, handle = torch.npu.npurt(), ctypes.c_void_p()
    assert runtime.npuStreamCreate(ctypes.addressof(handle)) == 0
    stream = torch.npu.ExternalStream(handle.value)
    with torch.npu.stream(stream):
        ones = torch.ones(2, device="npu")
        assert torch.npu.current_stream().npu_stream == handle.value
    with pytest.raises(foothill.RaceError):
        ones.sum()
    for wait in (stream.synchronize, stream.query):
        with pytest.raises(foothill.LimitError, match="xternal NPU stream"):
            wait()
    assert runtime.npuStreamDestroy(handle.value) == 0 != runtime.npuStreamDestroy(handle.value)
    with pytest.raises(RuntimeError, match="is no stream"):
        torch.npu.ExternalStream(handle.value)


def test_external_streams_differ_from_each_other_and_from_the_pools():
    runtime, handles = torch.npu.npurt(), [ctypes.c_void_p() for _ in range(129)]
    try:
        for handle in handles[:-1]:
            runtime.npuStreamCreate(ctypes.addressof(handle))
        pooled = {torch.npu.Stream(priority=-(turn % 2)).npu_stream for turn in range(64)}
        assert len(pooled | {handle.value for handle in handles[:-1]}) == 64 + 128
        with torch.npu.ExternalStream(handles[127].value):
            ones = torch.ones(2, device="npu")
        with torch.npu.ExternalStream(handles[127 - 32].value), pytest.raises(foothill.RaceError):
            ones.sum()
        torch.npu.synchronize()
        assert ones.sum() == 2
        with pytest.raises(RuntimeError, match="at most 128 external streams"):
            runtime.npuStreamCreate(ctypes.addressof(handles[-1]))
        runtime.npuStreamDestroy(handles[5].value)
        assert runtime.npuStreamCreate(ctypes.addressof(handles[-1])) == 0
    finally:
        for handle in handles:
            runtime.npuStreamDestroy(handle.value)


def test_the_fft_plan_cache_keeps_a_size_that_a_card_accepts(monkeypatch):
    cache = torch.npu.backends.fft_plan_cache
    assert (cache.size, cache.max_size) == (0, 10)
    monkeypatch.setattr(cache, "max_size", 99)
    for size in (0, 100):
        with pytest.raises(foothill.LimitError, match="expected 1 to 99"):
            cache.max_size = size
    assert cache.max_size == 99


@pytest.mark.parametrize(("stream_id", "card"), [(99999, 0), (100, 1), (-1, 0), (0, 99), (0, -1)])
def test_a_stream_that_does_not_exist_cannot_be_named(stream_id, card):
    with pytest.raises(RuntimeError):
        torch.npu.Stream(stream_id=stream_id, device_index=card, device_type=20)


def test_events_tell_when_they_were_recorded():
    events = [torch.npu.Event(enable_timing=True) for _ in range(2)]
    for event in events:
        event.record()
        time.sleep(0.002)
    first, second = (event.recorded_time() for event in events)
    assert first + 1000 < second <= time.time() * 1e6 + 1000


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("fast", "optimize_options must be of type dict"),
        ({"fuse": 1}, "Invalid optimize_options key 'fuse'"),
        ({"dcci_after_kernel_end": ["a", 1]}, "each element of dcci_after_kernel_end"),
        ({"aggressive_opt_strategies": {"task_breaker_bypass": "1"}}, "must be of type int"),
    ],
)
def test_the_options_of_a_super_kernel_are_checked(options, words):
    graph = torch.npu.NPUGraph()
    graph.super_kernel_optimize({"stream_fusion": 1}, {"debug_extend": ""})
    with pytest.raises(foothill.LimitError, match=words):
        graph.super_kernel_optimize(options)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "is invalid. No such file"),
        ("{", "Failed to parse"),
        ("[]", "lacks 'defaultDevice' object"),
        ('{"defaultDevice": {"default_device": 0}}', 'to be "0"'),
    ],
)
def test_a_card_would_not_start_with_a_bad_acl_file(text, words, tmp_path, monkeypatch):
    file = tmp_path / "acl.json"
    monkeypatch.setenv("TORCH_ACL_INIT_CONFIG_PATH", str(file))
    if text is not None:
        file.write_text(text)
    with pytest.raises(foothill.LimitError, match=words):
        _acl_config.check()
    file.write_text('{"defaultDevice": {"default_device": "0"}}\r\n', encoding="utf-8-sig")
    _acl_config.check()


def test_each_replay_prints_and_saves_its_own_values(tmp_path, capsys):
    x, graph = torch.zeros(2, device="npu"), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        torch_npu.print_npugraph_tensor(x.add_(1), tensor_name="x")
        torch.ops.npu.save_npugraph_tensor.tensor_list([x, 2 * x], save_path=f"{tmp_path}/x.pt")
    for _ in range(2):
        graph.replay()
        torch.npu.synchronize()
    assert capsys.readouterr().out.splitlines() == [
        f"x=tensor([{value}., {value}.]), shape=(2,), dtype=torch.float32" for value in (1, 2)
    ]
    saved = [torch.load(tmp_path / f"x_device_0_{number}.pt") for number in range(2)]
    assert [[each[0].item() for each in pair] for pair in saved] == [[1, 2], [2, 4]]


def test_a_card_refuses_to_capture_with_expandable_pinned_memory(monkeypatch):
    monkeypatch.setenv("PYTORCH_NPU_ALLOC_CONF", "pin_memory_expandable_segments:True")
    with pytest.raises(foothill.LimitError, match="ACLGraph capture is not supported when"):
        torch.npu.NPUGraph().capture_begin()


def test_a_deleted_pool_gives_its_free_segments_back():
    torch.npu.empty_cache()
    before, pool = torch.npu.memory_reserved(), torch.npu.MemPool()
    with torch.npu.use_mem_pool(pool):
        torch.empty(1 << 25, device="npu")
    assert torch.npu.memory_reserved() > before
    del pool
    assert torch.npu.memory_reserved() == before


def test_a_deep_copy_and_a_weak_reference_keep_a_format():
    tiled = torch_npu.npu_format_cast(torch.ones(4, 4).npu(), torch_npu.Format.FRACTAL_NZ)
    for other in (copy.deepcopy(tiled), torch_npu._C._weak_ref_tensor(tiled)):
        assert torch_npu.get_npu_format(other) == torch_npu.Format.FRACTAL_NZ


def test_backward_raises_through_an_op_that_the_vendor_marks_so():
    x = torch.ones(2, 8, device="npu", requires_grad=True)
    with pytest.raises(RuntimeError, match="derivative for npu::npu_add_rms_norm is not impl"):
        torch_npu.npu_add_rms_norm(x, x, x[0])[0].sum().backward()


def test_batch_norm_sums_its_gradients_in_float32():
    x = torch.empty(1024, 4, 28, 28).uniform_(-1, 1).half()
    gradients = []
    for images in (x.float(), x.npu()):
        norm = torch.nn.BatchNorm2d(4, device=images.device)
        norm(images).backward(torch.ones_like(images))
        gradients.append(norm.weight.grad.cpu())
    torch.testing.assert_close(*gradients, atol=0.05, rtol=0)
