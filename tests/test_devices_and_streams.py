import operator
import threading
import time

import pytest
import torch

pytestmark = pytest.mark.usefixtures("first_card_afterwards")


@pytest.fixture
def first_card_afterwards():
    yield
    torch.npu.set_device(0)


def test_the_card_describes_itself():
    card = torch.npu.get_device_properties("npu:1")
    assert repr(card).startswith(
        "_NPUDeviceProperties(name='Ascend910B2', total_memory=62423MB, cube_core_num=24, "
    )
    assert card.uuid != torch.npu.get_device_properties(0).uuid
    assert (torch.npu.get_soc_version(), torch.npu.is_bf16_supported()) == (221, True)
    assert torch.ones(1).npu().type() == "torch.npu.FloatTensor"
    assert repr(torch.ones(1).npu(1)) == "tensor([1.], device='npu:1')"


def test_there_is_no_capability_unless_the_user_names_one(monkeypatch):
    with pytest.warns(UserWarning, match="TORCH_NPU_DEVICE_CAPABILITY"):
        assert torch.npu.get_device_capability() is None
        monkeypatch.setenv("TORCH_NPU_DEVICE_CAPABILITY", "8.0")
        assert torch.npu.get_device_capability() == (8, 0)


@pytest.mark.parametrize(
    "switch",
    [
        "npu.device",
        pytest.param(
            "accelerator.device_index", marks=pytest.mark.needs_torch("accelerator_device_index")
        ),
    ],
)
def test_the_current_card_is_per_thread_and_comes_back(switch):
    seen = []
    with operator.attrgetter(switch)(torch)(1):
        assert torch.ones(1, device="npu").device.index == torch.npu.current_device() == 1
        thread = threading.Thread(target=lambda: seen.append(torch.npu.current_device()))
        thread.start()
        thread.join()
    assert seen == [0] == [torch.accelerator.current_device_index()]


@pytest.mark.parametrize(
    "use",
    [
        lambda: torch.npu.set_device(2),
        lambda: torch.npu.set_device(256),
        lambda: torch.ones(1, device="npu:2"),
        lambda: torch.ones(1).npu(2),
        lambda: torch.npu.Stream(2),
        lambda: torch.npu.synchronize(2),
        lambda: torch.Generator("npu:2"),
        lambda: torch.npu.memory_allocated(2),
    ],
)
def test_a_card_that_is_not_there(use):
    with pytest.raises(RuntimeError, match="107001"):
        use()
    assert torch.npu.current_device() == 0


def test_a_model_split_over_two_cards_trains():
    weight = torch.tensor([1.0, 2.0], device="npu:0", requires_grad=True)
    (weight.to("npu:1") ** 2).sum().backward()
    assert (weight.grad.device.index, weight.grad.tolist()) == (0, [2, 4])


def test_streams_come_from_a_pool_of_32():
    streams = [torch.npu.Stream() for _ in range(33)]
    assert len(set(streams)) == len({stream.npu_stream for stream in streams}) == 32
    assert streams[32] == streams[0]
    assert torch.npu.default_stream() not in streams
    assert torch.npu.Stream(priority=-1) not in streams


def test_a_stream_context_switches_card_and_stream_and_back():
    outer, inner = torch.npu.Stream(0), torch.npu.Stream(1)
    with torch.npu.stream(outer), torch.npu.stream(None):
        with pytest.raises(KeyError), torch.npu.stream(inner):
            assert torch.npu.current_stream() == torch.accelerator.current_stream() == inner
            raise KeyError
        assert torch.npu.current_stream() == outer
        assert torch.npu.current_stream(1) == torch.npu.default_stream(1)
    assert torch.npu.current_stream() == torch.npu.default_stream(0)


def test_generic_streams_and_events_mix_with_the_vendors():
    side = torch.Stream("npu")
    values = torch.ones(4, device="npu")
    side.wait_stream(torch.npu.current_stream())
    with side:
        assert torch.npu.current_stream() == side
        values += 1
    event = torch.Event()
    event.record(side)
    torch.npu.current_stream().wait_event(event)
    assert values.tolist() == [2] * 4
    assert isinstance(torch.npu.current_stream().record_event(), torch.npu.Event)
    assert side.query() and event.query()


def test_events_measure_host_time():
    start, end = (torch.npu.Event(enable_timing=True) for _ in range(2))
    assert start.query() and "uninitialized" in repr(start)
    start.record()
    with pytest.raises((RuntimeError, ValueError), match="must be recorded"):
        start.elapsed_time(end)
    time.sleep(0.01)
    end.record()
    end.synchronize()
    assert start.elapsed_time(end) >= 10


def test_an_event_belongs_to_one_card():
    event = torch.npu.current_stream(0).record_event()
    torch.npu.current_stream(1).wait_event(event)
    with pytest.raises(RuntimeError, match="does not match"):
        event.record(torch.npu.current_stream(1))


def test_a_name_that_is_missing_says_so():
    assert not hasattr(torch.npu, "stress_detect")
    with pytest.raises(AttributeError, match=r"does not implement torch\.npu\.stress_detect"):
        torch.npu.stress_detect()


def test_the_attention_switches_are_pytorchs_own():
    torch.npu.enable_flash_sdp(False)
    try:
        assert not torch.backends.cuda.flash_sdp_enabled() and torch.npu.math_sdp_enabled()
    finally:
        torch.npu.enable_flash_sdp(True)


def test_aclnn_flags_set_the_convolutions_switch_for_a_while():
    with torch.npu.aclnn.flags(allow_hf32=False):
        assert not torch.npu.conv.allow_hf32
    assert torch.npu.conv.allow_hf32 and torch.npu.aclnn.allow_hf32
