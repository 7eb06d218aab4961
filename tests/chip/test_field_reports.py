"""Faults that Ascend users reported in public, each of which cost somebody a run on a card.

Two more are tested with their features: ranks that disagree, and a mask that would broadcast.
"""

import pytest
import torch

import foothill


def test_a_dtype_that_a_kernel_lacks():  # huggingface/diffusers#10428
    with pytest.raises(RuntimeError, match="not implemented for DT_DOUBLE"):
        torch.ones(4, 2, dtype=torch.float64, device="npu").repeat_interleave(2, dim=1)


def test_a_fork_after_first_use(python):  # vllm-project/vllm-ascend#4502
    source = """
        import multiprocessing, torch
        torch.npu.get_device_name()
        child = multiprocessing.get_context("fork").Process(target=torch.ones(1).npu)
        child.start()
        child.join()
    """
    assert "RuntimeError: Cannot re-initialize NPU in forked subprocess" in python(source).stderr


def test_mixed_devices():  # LMCache/LMCache-Ascend#71
    with pytest.raises(RuntimeError, match="Expected all tensors to be on the same device"):
        torch.ones(8, 4).index_select(0, torch.tensor([1], device="npu"))


def test_a_copy_read_too_early():  # vllm-project/vllm-ascend#3372
    host = torch.ones(4, device="npu").to("cpu", non_blocking=True)
    with pytest.raises(foothill.RaceError, match="The download may not have arrived"):
        host.tolist()


def test_a_visible_id_beyond_the_cards(python):  # vllm-project/vllm-ascend#10227
    source = "import torch; print(torch.npu.device_count()); torch.npu.set_device(3)"
    env = {"ASCEND_RT_VISIBLE_DEVICES": "0,1,3,4"}
    result = python(source, ["--devices", "4"], env=env, check=False)
    assert result.stdout == "3\n" and "107001" in result.stderr


def test_out_of_memory():  # xingchensong/TouchNet#100
    torch.npu.empty_cache()
    free = torch.npu.mem_get_info()[0]
    half = torch.empty(free // 2, dtype=torch.uint8, device="npu")
    with pytest.raises(torch.OutOfMemoryError, match=r"NPU out of memory\. Tried to allocate"):
        torch.empty(free, dtype=torch.uint8, device="npu")
    del half
    torch.npu.empty_cache()


def test_over_eight_dimensions():  # sgl-project/sglang#14159
    reversed_ = torch.ones([2] * 9).npu().permute(*reversed(range(9)))
    with pytest.raises(RuntimeError, match="cannot be larger than 8 dimensions"):
        reversed_.contiguous()


def test_a_stream_not_joined_in_a_capture():  # vllm-project/vllm-ascend#13792
    x, side = torch.ones(2).npu(), torch.npu.Stream()
    with pytest.raises(RuntimeError, match="107025"), torch.npu.graph(torch.npu.NPUGraph()):
        side.wait_stream(torch.npu.current_stream())
        with torch.npu.stream(side):
            x.add_(1)
    assert x.tolist() == [1, 1]


def test_a_cast_of_float8_on_the_card():  # Ascend/pytorch#100
    stored = torch.tensor([1.0, 2.0]).to(torch.float8_e4m3fn).npu()
    with pytest.raises(RuntimeError, match="aclnnInplaceCopy failed, error code is 561103"):
        torch.empty(2, dtype=torch.float16, device="npu").copy_(stored)
    assert stored.clone().to("cpu", torch.float16).tolist() == [1, 2]
