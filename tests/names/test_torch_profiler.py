"""PyTorch's own profiler has the device's tasks."""

import gzip
import json

import pytest
import torch
import torch_npu
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

from foothill import _C

CPU, NPU = ProfilerActivity.CPU, ProfilerActivity.PrivateUse1


def work():
    x = torch.ones(8, 8, device="npu")
    with torch.npu.stream(side := torch.npu.Stream(1)):
        torch.ones(8, device="npu:1")
    torch.mm(x, x)
    return side


def tasks_of(recorded):
    return [each for each in recorded.events() if each.device_type == DeviceType.PrivateUse1]


def test_each_task_is_an_event_and_its_op_gets_the_time():
    with profile(activities=[CPU, NPU]) as recorded:
        before, side = _C.task_count(), work()
        count = _C.task_count() - before
    tasks = tasks_of(recorded)
    assert len(tasks) == count and "foothill::" not in str(
        [each.name for each in recorded.events()]
    )
    assert {(each.device_index, each.device_resource_id) for each in tasks} == {
        (0, 0),
        (1, side.stream_id),
    }
    op, task = (each for each in recorded.events() if each.name == "aten::mm")
    op, task = (task, op) if op in tasks else (op, task)
    assert op.device_time_total == pytest.approx(task.time_range.elapsed_us()) and op.kernels
    assert "Self NPU time total" in recorded.key_averages().table()


@pytest.mark.parametrize(("name", "read"), [("trace.json", open), ("trace.json.gz", gzip.open)])
def test_the_trace_has_a_row_for_each_stream(tmp_path, name, read):
    with profile(activities=[CPU, NPU]) as recorded:
        side = work()
    recorded.export_chrome_trace(str(tmp_path / name))
    with read(tmp_path / name) as file:
        events = json.load(file)["traceEvents"]
    rows = {each["args"].get("name") for each in events if each["ph"] == "M"}
    assert rows >= {"NPU 0", "NPU 1", "Stream 0", f"Stream {side.stream_id}"}
    by_kind = {each["cat"]: each for each in events if each["name"] == "aten::mm"}
    assert abs(by_kind["kernel"]["ts"] - by_kind["cpu_op"]["ts"]) < 1e6
    assert sum(each.get("cat") == "async_npu" for each in events) == 2 * len(tasks_of(recorded))


def test_each_activity_alone():
    with profile(activities=[NPU]) as on_device:
        work()
    assert tasks_of(on_device) == list(on_device.events()) != []
    with profile(activities=[CPU]) as on_host:
        work()
    assert on_host.events() and not tasks_of(on_host)


def test_a_schedule_records_only_its_active_steps():
    counts = []
    schedule = torch.profiler.schedule(wait=1, warmup=1, active=2, repeat=2)
    x = torch.ones(4, device="npu")
    with profile(
        activities=[CPU, NPU],
        schedule=schedule,
        on_trace_ready=lambda recorded: counts.append(len(tasks_of(recorded))),
    ) as recorded:
        for _ in range(9):
            x.add_(1)
            recorded.step()
    assert counts == [2, 2]


def test_inside_the_vendors_profiler_it_warns():
    with (
        torch_npu.profiler.profile(activities=[torch_npu.profiler.ProfilerActivity.NPU]),
        pytest.warns(UserWarning, match="another profile is running"),
        profile(activities=[CPU, NPU]) as recorded,
    ):
        work()
    assert not tasks_of(recorded)
