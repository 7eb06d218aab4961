"""torch.compile on npu, with each backend."""

import pytest
import torch
import torch_npu
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close
from torch_npu.dynamo._deterministic_guard import install_npu_deterministic_level_guard
from torch_npu.npu.npugraph_ex.scope import deterministic, limit_core_num

from foothill import RaceError

BACKENDS = {
    "inductor": {},
    "reduce-overhead": {"mode": "reduce-overhead"},
    "npu": {"backend": "npu"},
    "npugraph_ex": {"backend": "npugraph_ex"},
    "npugraphs": {"backend": "npugraphs"},
}
each_backend = pytest.mark.parametrize("how", BACKENDS.values(), ids=BACKENDS)
pytestmark = pytest.mark.filterwarnings("error:foothill")


def layer(x, w):
    return (x @ w).sin().mul(2).sum(-1)


def with_gradients(function, *inputs):
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    result = function(*leaves)
    return result, torch.autograd.grad(result.sum(), leaves)


@each_backend
def test_forward_and_backward_with_dynamic_shapes_on_the_second_card(how):
    counter = torch._dynamo.utils.counters["stats"]
    before = counter["unique_graphs"]
    compiled = torch.compile(layer, dynamic=True, fullgraph=True, **how)
    results = []
    for rows in (5, 5, 5, 5, 7, 7, 7):
        inputs = torch.randn(rows, 4).npu(1), torch.randn(4, 3).npu(1)
        results.append((with_gradients(compiled, *inputs), with_gradients(layer, *inputs)))
    assert_close(*zip(*results, strict=True))  # Only now: no call may spoil an earlier result.
    assert counter["unique_graphs"] == before + 1


@each_backend
def test_mutations_views_and_random_numbers(how):
    def step(state, x):
        state.add_(x[0])
        return x[1:], x * torch.rand_like(x)

    compiled, state = torch.compile(step, **how), torch.zeros(8).npu()
    batches, draws = torch.ones(4, 2, 8).npu(), set()
    for batch in batches:
        view, drawn = compiled(state, batch)
        assert view.data_ptr() == batch[1].data_ptr()
        draws.add(tuple(drawn.flatten().tolist()))
    assert state.tolist() == [4] * 8 and len(draws) == 4


@pytest.mark.parametrize("name", BACKENDS)
def test_only_the_graph_backends_replay(name):
    compiled = torch.compile(layer, **BACKENDS[name])
    x, w, side = (
        torch.ones(5, 4).npu(),
        torch.nn.Parameter(torch.ones(4, 3).npu()),
        torch.npu.Stream(),
    )
    with torch.no_grad():
        for _ in range(2):
            compiled(x, w)
        torch.npu.synchronize()
        with side:
            compiled(x, w)
        op = "aten::mm" if name in ("inductor", "npu") else "graph replay"
        with pytest.raises(RaceError, match=op):
            w.zero_()


def test_compiled_kernels_are_checked_by_the_part_that_they_touch():
    double_first_row = torch.compile(lambda x: x[0].mul_(2).sum())
    x, side = torch.ones(2, 8).npu(), torch.npu.Stream()
    double_first_row(x)
    torch.npu.synchronize()
    with side:
        double_first_row(x)
    with pytest.raises(RaceError, match=r"compiled kernel .*test_compile\.py"):
        x.sum()


@each_backend
def test_a_compiled_function_can_be_captured(how):
    compiled, x, w = torch.compile(layer, **how), torch.zeros(5, 4).npu(), torch.ones(4, 3).npu()
    compiled(x, w)
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        result = compiled(x, w)
    x.normal_()
    graph.replay()
    assert_close(result, layer(x, w))


def test_a_graph_that_cannot_be_captured_runs_without():
    compiled = torch.compile(lambda x: x[x > 0].sum(), backend="npugraphs", fullgraph=True)
    x = torch.tensor([-1.0, 2.0]).npu()
    with pytest.warns(UserWarning, match="runs without capture"):
        assert [compiled(x).item() for _ in range(3)] == [2] * 3


def test_the_guard_for_any_backend(set_level):
    compilations = []

    def backend(module, inputs):
        compilations.append(install_npu_deterministic_level_guard())
        return module

    assert install_npu_deterministic_level_guard() is False
    compiled = torch.compile(lambda x: x + 1, backend=backend)
    for level in (1, 2, 1, 2):
        set_level(level)
        compiled(torch.ones(1).npu())
    assert compilations == [True, True]


@pytest.mark.parametrize("backend", ["inductor", "npu", "npugraph_ex", "npugraphs"])
def test_every_backend_guards_on_the_level(set_level, backend):
    counter, reasons = CompileCounterWithBackend(backend), []
    compiled = torch._dynamo.optimize(counter, guard_fail_fn=reasons.append)(lambda x: x + 1)
    for level in (1, 2, 1, 2):
        set_level(level)
        compiled(torch.ones(1).npu())
    assert counter.frame_count == 2
    assert "_get_deterministic_level() == 1" in reasons[0].reason


def test_a_second_process_gets_only_what_was_built_for_its_level(python, tmp_path):
    source = """
        import torch
        from torch._dynamo.utils import counters
        x = torch.ones(4, 4).npu().requires_grad_()
        for level in {}:
            torch.npu.set_deterministic_level(level)
            counters.clear()
            torch.compile(torch.mm)(x, x).backward(x)
            hits = counters["aot_autograd"]["autograd_cache_hit"]
            print(bool(hits or counters["inductor"]["fxgraph_cache_hit"]), end=" ")
    """
    env = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    assert python(source.format([2]), env=env).stdout == "False "
    assert python(source.format([3, 2]), env=env).stdout == "False True "


def scoped(x, w):
    with deterministic(3), limit_core_num(4, 8):
        seen = torch_npu.npu._get_deterministic_level()
        strict = torch.nn.functional.linear(x, w)
        with deterministic(level=0):
            loose = x @ w.t()
    return torch.stack([strict, loose, x.mm(w.t())]) * seen


@pytest.mark.parametrize("outer", [0, 2])
@pytest.mark.parametrize(
    "how", [*BACKENDS.values(), {"backend": "eager"}], ids=[*BACKENDS, "eager"]
)
def test_scopes_inside_a_full_graph(how, outer):
    torch.manual_seed(0)
    x, w, cotangent = (
        torch.randn(8, 300).npu(),
        torch.randn(300, 300).npu(),
        torch.randn(8, 300).npu(),
    )

    def run(function):
        leaf = x.detach().requires_grad_()
        with deterministic(outer):
            result = function(leaf, w)
        only_strict = torch.stack([cotangent, 0 * cotangent, 0 * cotangent])
        return result, torch.autograd.grad(result, leaf, only_strict)

    expected, compiled = run(scoped), torch.compile(scoped, fullgraph=True, **how)
    assert not torch.equal(expected[0][0], expected[0][1])
    for _ in range(3):
        assert_close(run(compiled), expected, rtol=0, atol=0)
    assert torch_npu.npu._get_deterministic_level() == 0


def test_a_scope_survives_a_graph_break_and_an_exception():
    seen = []

    @torch.compiler.disable
    def look():
        seen.append(torch_npu.npu._get_deterministic_level())

    @torch.compile(backend="npu")
    def function(x):
        with deterministic(3):
            x = x + 1
            look()
            return x @ x.new_ones(5, 5)

    assert function(torch.ones(5).npu()).tolist() == [10] * 5
    with pytest.raises(RuntimeError):
        function(torch.ones(4).npu())
    assert seen == [3, 3] and torch_npu.npu._get_deterministic_level() == 0


def test_the_devices_own_api_does_not_break_a_graph():
    @torch.compile(backend="npu", fullgraph=True)
    def function(x):
        with torch.autocast("npu", torch.bfloat16):
            return (x @ x).cpu().npu() if torch.npu.is_available() and x.is_npu else x

    assert function(torch.ones(2, 2).npu()).dtype == torch.bfloat16


def test_a_replayed_graph_can_be_called_from_several_streams():
    double = torch.compile(lambda x: x * 2, backend="npugraph_ex")
    x = torch.arange(4, device="npu")
    torch.npu.synchronize()
    results = []
    for stream in [torch.npu.Stream(), torch.npu.Stream()] * 3:
        with torch.npu.stream(stream):
            results.append(double(x))
    torch.npu.synchronize()
    assert [result.tolist() for result in results] == [[0, 2, 4, 6]] * 6


@pytest.mark.parametrize("backend", ["npu", "npugraph_ex"])
def test_a_checkpoint_recomputes_the_same_dropout(backend):
    def block(x):
        return torch.nn.functional.dropout(x * 1, 0.5) * x

    compiled = torch.compile(
        lambda x: torch.utils.checkpoint.checkpoint(block, x, use_reentrant=False), backend=backend
    )
    masks = set()
    for _ in range(4):
        x = torch.ones(64, device="npu", requires_grad=True)
        result = compiled(x)
        result.sum().backward()
        assert torch.equal(x.grad, 2 * result)
        masks.add(tuple(result.tolist()))
    assert len(masks) == 4
