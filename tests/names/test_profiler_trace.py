"""What a profile records, as its Chrome trace shows it."""

import threading
import time

import pytest
import torch
from torch_npu.npu import mstx
from torch_npu.profiler import ProfilerActivity, ProfilerLevel, _ExperimentalConfig, profile

pytestmark = pytest.mark.filterwarnings("error:torch_npu.profiler", "error:Invalid")


@pytest.fixture
def x():
    tensor = torch.ones(4, 4, device="npu")
    torch.npu.synchronize()
    return tensor


def with_mstx(**config):
    return profile(experimental_config=_ExperimentalConfig(mstx=True, **config))


def test_each_stream_of_each_card_has_a_row(x, trace_of):
    side, y = torch.npu.Stream(), torch.ones(4, device="npu:1")
    before = time.time()
    with profile() as prof:
        x.exp()
        with torch.npu.stream(side):
            x.sin().cos()
        y.neg()
        x.log()
    x.tan()
    trace = trace_of(prof)
    assert trace.names_by_row("kernel") == {
        ("NPU 0", "Stream 0"): ["aten::exp", "aten::log"],
        ("NPU 0", f"Stream {side.stream_id}"): ["aten::sin", "aten::cos"],
        ("NPU 1", "Stream 0"): ["aten::neg"],
    }
    for event in trace.named("aten::exp"):
        assert (float(event["start"]) / 1e6 - before) % 86_400 < time.time() - before
    assert len({event["args"]["name"] for event in trace.named("process_name")}) == 3


def test_an_arrow_leads_from_each_op_to_its_task(x, trace_of):
    weight = x.clone().requires_grad_()
    with profile() as prof:
        torch.nn.functional.linear(x, weight).relu().sum().backward()
    trace = trace_of(prof)
    spans = {(e["pid"], e["tid"], e["ts"]): e["name"] for e in trace.events if e["ph"] == "X"}
    ends = [spans[e["pid"], e["tid"], e["ts"]] for e in trace.named("torch_to_npu")]
    assert ends[::2] == ends[1::2] == trace.names("kernel")
    assert "aten::threshold_backward" in ends


def test_the_emulators_own_ops_stay_out(x, trace_of):
    with profile(activities=[ProfilerActivity.CPU]) as prof:
        x.sum(0)  # On the CPU, this calls as_strided and fill_.
    trace = trace_of(prof)
    assert (trace.names("cpu_op"), trace.names("kernel")) == (["aten::sum"], [])


def test_the_device_alone_and_other_threads(x, trace_of):
    with profile(activities=[ProfilerActivity.NPU]) as prof:
        thread = threading.Thread(target=x.exp)
        thread.start()
        thread.join()
    trace = trace_of(prof)
    assert (trace.names("cpu_op"), trace.names("kernel")) == ([], ["aten::exp"])


def test_a_replay_is_one_task_and_a_capture_is_none(x, trace_of):
    graph = torch.npu.NPUGraph()
    with profile() as prof:
        with torch.npu.graph(graph):
            x.add_(1).mul_(2)
        graph.replay()
    assert trace_of(prof).names("kernel") == ["graph replay"]


def test_stopping_waits_for_the_card(x):
    with profile(), torch.npu.stream(torch.npu.Stream()):
        x.add_(1)
    assert x.sum().item() == 32  # Otherwise a race.


def test_shapes_flops_and_memory(x, trace_of):
    y, before = x[:, :3], torch.npu.memory_allocated()
    with profile(record_shapes=True, with_flops=True, profile_memory=True) as prof:
        x @ y
    trace = trace_of(prof)
    [product] = [event for event in trace.named("aten::mm") if event["cat"] == "cpu_op"]
    assert product["args"]["Input Dims"] == [[4, 4], [4, 3]]
    assert product["args"]["flops"] == 2 * 4 * 4 * 3
    assert [e["args"]["bytes"] for e in trace.named("Allocated")] == [before + 512, before]
    assert set(trace.names("cpu_op")) == {"aten::matmul", "aten::mm"}


def test_python_calls_or_only_modules(x, trace_of):
    def calls(**settings):
        with profile(**settings) as prof, torch.profiler.record_function("block"):
            torch.nn.Sequential(torch.nn.ReLU())(x)
        return trace_of(prof).names("python_function")

    modules = ["nn.Module: Sequential_0", "nn.Module: ReLU_0"]
    assert calls() == []
    assert calls(with_modules=True) == modules
    assert any(name.endswith(": relu") for name in calls(with_stack=True))


def test_labels_stay_text(trace_of):
    label = 'a "b" \\ </script>\n,汉字'
    with with_mstx() as prof, torch.profiler.record_function(label):
        mstx.mark(label, domain=label)
        mstx.mark("\udcff")
    trace = trace_of(prof)
    assert (trace.names("cpu_op"), trace.names("mstx")) == ([label], [label, "\\udcff"])


def test_ranges_may_overlap_cross_threads_and_stay_open(trace_of):
    stream = torch.npu.Stream()
    with with_mstx() as prof:
        first, second = mstx.range_start(message="first"), mstx().range_start("second")
        thread = threading.Thread(target=mstx.range_end, args=[first])
        thread.start()
        thread.join()
        mstx.mark("between", stream, "mine")
        mstx.range_end(second)
        mstx.range_end(first)
        mstx.range_start("open")
        mstx.mark("last")
    trace = trace_of(prof)
    [first], [second], [mark], [unended], [last] = map(
        trace.named, ["first", "second", "between", "open", "last"]
    )
    assert first["start"] <= second["start"] <= first["end"] <= mark["start"] <= second["end"]
    assert unended["ph"] == "X"
    assert unended["end"] >= last["start"]
    assert trace.rows["NPU 0", f"Stream {stream.stream_id} mstx mine"] == [mark]


def test_pushed_ranges_nest_by_domain(trace_of):
    with with_mstx() as prof:
        depths = [mstx.range_push("a"), mstx.range_push("b"), mstx.range_push("c", domain="other")]
        depths += [mstx.range_pop(), mstx.range_pop(), mstx.range_pop()]
    assert depths == [0, 1, 0, 1, 0, -1]
    [a], [b], [c] = map(trace_of(prof).named, "abc")
    assert a["start"] <= b["start"] <= b["end"] <= a["end"] <= c["end"]


def test_decorators_end_their_range_when_the_function_raises(trace_of):
    @mstx.mstx_range("outer")
    @mstx.annotate()
    def divide(number, by):
        return number / by

    with with_mstx() as prof:
        assert divide(6, by=3) == 2
        with pytest.raises(ZeroDivisionError):
            divide(6, by=0)
        mstx.mark("after")
    trace = trace_of(prof)
    assert trace.names("mstx") == ["outer", "divide", "outer", "divide", "after"]
    assert trace.named("outer")[1]["end"] <= trace.named("after")[0]["start"]


@pytest.mark.parametrize(
    ("config", "kept", "tasks"),
    [
        ({}, [], 1),
        ({"msprof_tx": True}, ["a", "b"], 1),
        ({"mstx": True, "mstx_domain_include": ["a"]}, ["a"], 1),
        ({"mstx": True, "mstx_domain_exclude": ["a"]}, ["b"], 1),
        ({"profiler_level": ProfilerLevel.Level_none}, ["a", "b"], 0),
    ],
)
def test_the_config_chooses_what_is_kept(x, trace_of, config, kept, tasks):
    with profile(experimental_config=_ExperimentalConfig(**config)) as prof:
        mstx.mark("a", domain="a")
        mstx.mark("b", domain="b")
        x.exp()
    trace = trace_of(prof)
    assert (trace.names("mstx"), len(trace.names("kernel"))) == (kept, tasks)


def test_without_a_profile_mstx_keeps_nothing(trace_of):
    assert (mstx.range_start("a"), mstx.range_push("a"), mstx.range_pop()) == (0, -1, -1)
    mstx.mark("a")
    with with_mstx() as prof:
        mstx.range_end(0)
    assert trace_of(prof).names("mstx") == []


@pytest.mark.parametrize(
    ("call", "result", "culprit"),
    [
        (lambda: mstx.range_start(None), 0, "message"),
        (lambda: mstx.range_push("a", domain=""), -1, "domain"),
        (lambda: mstx.mark("a", stream=0), None, "stream"),
        (lambda: mstx.range_end("1"), None, "range_id"),
    ],
)
def test_a_bad_argument_to_mstx_warns(call, result, culprit):
    with pytest.warns(UserWarning, match=f"Invalid {culprit}"):
        assert call() == result
