"""Streams and events inside torch.compile, and the vendor's compiler as an object."""

import npugraph_ex
import pytest
import torch
import torchair
from npugraph_ex.configs.compiler_config import _process_kwargs_options

from foothill import RaceError

traced_streams = pytest.mark.needs_torch("traced_streams")


def overlap(x, side, joins=True):
    doubled, done = x * 2, torch.npu.Event()
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        shared = doubled.sin()
        done.record()
    with torch.npu.stream(None):
        routed = doubled.cos()
    if joins:
        torch.npu.current_stream().wait_event(done)
    return shared + routed


@traced_streams
@pytest.mark.parametrize(
    "backend", ["npugraph_ex", pytest.param("inductor", marks=pytest.mark.slow)]
)
def test_traced_ops_run_on_their_streams(backend):
    compiled = torch.compile(overlap, backend=backend, fullgraph=True)
    x, side = torch.randn(8), torch.npu.Stream()
    on_card = x.npu().requires_grad_()
    result = compiled(on_card, side)
    result.sum().backward()
    torch.testing.assert_close(result.cpu(), (2 * x).sin() + (2 * x).cos())
    torch.testing.assert_close(on_card.grad.cpu(), 2 * (2 * x).cos() - 2 * (2 * x).sin())
    with pytest.raises(RaceError, match="aten::sin"):
        compiled(on_card, side, joins=False)


@traced_streams
def test_a_graph_can_make_a_stream_and_wait_for_the_card():
    @torch.compile(backend="npu", fullgraph=True)
    def step(x):
        torch.npu.synchronize()
        with torch.npu.stream(torch.npu.Stream()):
            y = x + 1
        torch.npu.synchronize()
        return y * 2

    with torch.npu.device(1):
        assert step(torch.ones(2, device="npu")).tolist() == [4, 4]


@traced_streams
def test_cudas_names_may_be_bound_to_the_stream_functions(monkeypatch):
    for name in ("current_stream", "stream", "synchronize"):
        monkeypatch.setattr(torch.cuda, name, getattr(torch.npu, name))
    torch._dynamo.trace_rules.get_torch_obj_rule_map.cache_clear()
    compiled = torch.compile(overlap, backend="npu", fullgraph=True)
    try:
        assert compiled(torch.zeros(2).npu(), torch.npu.Stream()).tolist() == [1, 1]
    finally:
        torch._dynamo.trace_rules.get_torch_obj_rule_map.cache_clear()


@pytest.mark.filterwarnings("ignore:Dynamo does not know how to trace")
def test_a_graph_break_keeps_the_stream():
    side, seen = torch.npu.Stream(), []

    @torch.compiler.disable
    def look():
        seen.append(torch.npu.current_stream())

    @torch.compile(backend="npu")
    def step():
        with torch.npu.stream(side):
            look()
        look()

    step()
    assert seen == [side, torch.npu.default_stream()]


def test_set_stream_takes_effect_in_every_call():
    choose = torch.compile(lambda stream: torch.npu.set_stream(stream), backend="npu")
    for stream in torch.npu.Stream(), torch.npu.Stream(), torch.npu.default_stream():
        choose(stream)
        assert torch.npu.current_stream() == stream


def reduce_overhead(run_eagerly):
    config = torchair.CompilerConfig()
    config.mode = "reduce-overhead"
    config.debug.run_eagerly = run_eagerly
    config.experimental_config.aclgraph._aclnn_static_shape_kernel = True
    return torchair.get_npu_backend(compiler_config=config)


def test_an_op_with_a_graph_engine_converter_runs_its_own_kernel():
    @torchair.register_fx_node_ge_converter(torch.ops.aten.sin.default)
    def convert(x: torchair.ge.Tensor, meta_outputs: torchair.ge.TensorSpec = None):
        raise AssertionError

    x = torch.randn(3)
    compiled = torch.compile(lambda x: x.sin(), backend=torchair.get_npu_backend())
    torch.testing.assert_close(compiled(x.npu()).cpu(), x.sin())


def forced_eager():
    config = npugraph_ex.CompilerConfig()
    _process_kwargs_options(config, {"options": {"force_eager": True, "clone_input": False}})
    return npugraph_ex.get_npu_backend(compiler_config=config)


@pytest.mark.parametrize(
    ("backend", "op"),
    [
        (npugraph_ex.get_npu_backend, "graph replay"),
        (forced_eager, "aten::mul"),
        (lambda: reduce_overhead(False), "graph replay"),
        (lambda: reduce_overhead(True), "aten::mul"),
    ],
)
def test_the_config_decides_whether_a_graph_is_replayed(backend, op):
    compiled = torch.compile(lambda w: w * 2, backend=backend())
    w = torch.nn.Parameter(torch.ones(2).npu(), requires_grad=False)
    assert [compiled(w).tolist() for _ in range(2)] == [[2, 2]] * 2
    with torch.npu.Stream():
        compiled(w)
    with pytest.raises(RaceError, match=op):
        w.zero_()


def test_a_graph_whose_nodes_were_edited_runs_as_edited():
    """vllm-ascend does this to a graph with one result."""
    from torch._inductor.compile_fx import make_graph_return_tuple

    x = torch.ones(3, 2).npu()
    graph = torch.fx.symbolic_trace(lambda x: x * 2)
    assert torch.equal(make_graph_return_tuple(graph, [x], forced_eager())(x), x * 2)


def test_an_unknown_option_is_refused():
    with pytest.raises(ValueError, match="Invalid option 'force_eagre'"):
        _process_kwargs_options(npugraph_ex.CompilerConfig(), {"options": {"force_eagre": True}})
