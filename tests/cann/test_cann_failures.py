"""Calls that fail, cards that are full, and what needs the emulator."""

import gc
import os
import threading

import pytest
import torch
from cann_support import calls, fail, failed, in_a_child, live

pytestmark = pytest.mark.on_the_double


def use_a_little_of_everything():
    side = torch.npu.Stream()
    x = torch.tensor([[1.0, 2.0]]).pin_memory().npu(non_blocking=True)
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        y = x.t() @ x
        x.record_stream(side)
        y[:, 0].neg_()
        total = y.sum(0)
    side.synchronize()
    result = total.to("npu:1").tolist()
    del x, y, total
    torch.npu.empty_cache()
    torch._C._accelerator_emptyHostCache()
    torch.npu.synchronize()
    return result


def survive_a_failure(skipped, pipe):
    fail(skipped=skipped)
    try:
        result = use_a_little_of_everything()
    except RuntimeError as error:
        message = str(error)
        assert f"call {failed()} failed, " in message, message
        returns_a_pointer = failed().startswith(("aclCreate", "aclrtGetSocName"))
        assert "error code is 500000" in message or returns_a_pointer, message
        assert "E99999: the double failed this call on demand." in message, message
    else:
        assert result == [-3, 6]
    os.write(pipe, f"{failed()}\n".encode())
    fail(status=0)
    gc.collect(0)
    assert use_a_little_of_everything() == [-3, 6]
    assert live().keys() == {"init", "context", "stream"}, live()


def test_each_call_fails_in_turn_and_gives_an_error_or_recovers():
    reading, writing = os.pipe()
    functions = []
    while not functions or functions[-1]:
        problem = in_a_child(survive_a_failure, len(functions), writing)
        assert not problem, f"call {len(functions)}, after {functions[-3:]}: {problem}"
        functions.append(os.read(reading, 100).decode().strip())
    assert {"aclInit", "aclrtFree", "aclrtFreeHost", "aclnnMm", "aclDestroyTensor"} < {*functions}


def test_a_fault_on_the_card_comes_with_the_next_wait():
    rows = torch.ones(2, 2, device="npu")[None][0].index_select(0, torch.tensor([5]).npu())
    with pytest.raises(RuntimeError, match=r"aclrtSynchronizeStream .* 507035\n.*out of range"):
        rows.cpu()


def test_a_full_card_raises_and_goes_on():
    os.environ["FAKE_MEMORY_MIB"] = "32"
    kept = torch.empty(24 << 20, dtype=torch.uint8, device="npu")
    with pytest.raises(torch.OutOfMemoryError, match=r"32\.00 MiB total capacity"):
        kept.clone()
    with pytest.raises(torch.OutOfMemoryError, match="cannot pin"):
        torch.empty(64 << 20, dtype=torch.uint8, pin_memory=True)
    fail("aclnnInplaceZero")
    with pytest.raises(RuntimeError, match="500000\nE99999: the double failed this call on demand"):
        kept[:1].zero_()  # Without the text of the failures before it.
    assert kept[:2].fill_(1).tolist() == [1, 1]


def test_a_workspace_that_does_not_fit_is_out_of_memory():
    os.environ["FAKE_MEMORY_MIB"] = "20"
    x = torch.empty(2 << 20, dtype=torch.uint8, device="npu")[:4]
    with pytest.raises(torch.OutOfMemoryError):
        x.mul_(x)
    assert "executor" not in live() and "tensor" not in live()


def test_a_forked_child_calls_nothing():
    kept = [torch.ones(2, device="npu"), torch.npu.current_stream().record_event()]

    def child():
        calls()
        with pytest.raises(RuntimeError, match="Cannot re-initialize NPU in forked subprocess"):
            kept[0] + 1
        with pytest.raises(RuntimeError, match="Cannot re-initialize NPU in forked subprocess"):
            kept[0].sin()
        kept.clear()
        assert calls() == []

    assert in_a_child(child) == ""


def test_threads_share_the_cards():
    sums = {}

    def work(index):
        with torch.npu.device(index % 2), torch.npu.stream(torch.npu.Stream()):
            x = torch.zeros(4, device="npu")
            for _ in range(50):
                x = (x + index).abs()
            sums[index] = x.sum().item()

    threads = [threading.Thread(target=work, args=[index]) for index in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sums == {index: 200 * index for index in range(4)}


def test_capture_needs_the_emulator():
    x = torch.ones(2, device="npu")
    with (
        pytest.raises(NotImplementedError, match="capturing a graph needs the emulator"),
        torch.npu.graph(torch.npu.NPUGraph()),
    ):
        x + 1
    assert torch.npu.current_stream() == torch.npu.default_stream()
    assert (x + 1).tolist() == [2, 2]


def test_inductor_needs_the_emulator_and_the_npu_backend_does_not():
    x = torch.ones(2, device="npu")
    assert torch.compile(lambda x: x * 3, backend="npu")(x).tolist() == [3, 3]
    with pytest.raises(RuntimeError, match="Inductor needs the emulator"):
        torch.compile(lambda x: x * 2)(x)
