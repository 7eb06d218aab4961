"""A CPU kernel stands for an Ascend C op, with examples/vllm_ascend_lora.py as the case."""

import runpy
from pathlib import Path

import pytest
import torch

import foothill
from foothill import _C

ops = torch.ops._C_ascend
TOKEN_ADAPTERS = [1, 1, -1, 0, 0, 0, -1]


@pytest.fixture(scope="module", autouse=True)
def example():
    names = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "vllm_ascend_lora.py"))
    yield
    torch.npu.synchronize()
    names["library"]._destroy()


@pytest.fixture(autouse=True, params=["error", "off"])
def limits(request):
    _C.set_limit_mode(request.param)
    yield
    _C.set_limit_mode("off")


class Layer:
    """Two adapters of rank 4, which add to columns 8 to 24 of `y`."""

    def __init__(self):
        torch.manual_seed(0)
        shapes = [(7, 16), (2, 1, 4, 16), (2, 1, 16, 4), (7, 24)]
        self.x, self.a, self.b, self.y = (torch.randn(shape).half().npu() for shape in shapes)
        self.before = self.y.cpu()
        self.between = torch.zeros(7, 4).npu()
        self.by_token = torch.tensor(TOKEN_ADAPTERS).npu()
        self.by_sequence = torch.tensor([1, -1, 0]).npu(), torch.tensor([2, 1, 3]).npu()

    def bgmv(self):
        ops.bgmv_shrink(self.x, self.a, self.by_token, self.between, 0.5)
        ops.bgmv_expand(self.between, self.b, self.by_token, self.y, 8, 16)

    def sgmv(self):
        ops.sgmv_shrink(self.x, self.a, *self.by_sequence, self.between, 0.5)
        ops.sgmv_expand(self.between, self.b, *self.by_sequence, self.y, 8, 16)

    def check(self, adapters):
        x, a, b, y = (each.cpu().double() for each in (self.x, self.a, self.b, self.before))
        for row, adapter in enumerate(adapters):
            if adapter >= 0:
                y[row, 8:] += 0.5 * b[adapter, 0] @ a[adapter, 0] @ x[row]
        torch.testing.assert_close(self.y.cpu(), y.half())


@pytest.mark.parametrize("form", ["bgmv", "sgmv"])
def test_each_call_is_one_task_with_the_formulas_result(form):
    layer = Layer()
    before = _C.task_count()
    getattr(layer, form)()
    assert _C.task_count() == before + 2
    layer.check(TOKEN_ADAPTERS)


def test_the_host_does_not_wait_so_a_race_is_found():
    layer, side = Layer(), torch.npu.Stream()
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        layer.sgmv()
    layer.x.sum()
    with pytest.raises(foothill.RaceError, match=r"write +_C_ascend::sgmv_expand"):
        layer.y.sum()


def test_a_replay_reads_the_adapters_of_its_time():
    layer, graph = Layer(), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        layer.bgmv()
    layer.check([-1] * 7)
    layer.by_token.fill_(0)
    graph.replay()
    layer.check([0] * 7)


def test_it_can_be_traced():
    layer = Layer()
    torch.compile(layer.bgmv, backend="aot_eager", fullgraph=True)()
    layer.check(TOKEN_ADAPTERS)


def test_the_kernels_checks_reach_the_caller():
    layer = Layer()
    with pytest.raises(RuntimeError, match="only support half and bf16"):
        ops.bgmv_shrink(layer.x.float(), layer.a, layer.by_token, layer.between, 1.0)


@pytest.mark.parametrize("limits", ["error"], indirect=True)  # `emulate` cannot be undone.
def test_an_op_with_a_result_is_captured_only_once_it_is_emulated():
    x = torch.tensor([3.0, 1.0, 2.0]).npu()
    with torch.library._scoped_library("own", "FRAGMENT") as library:
        library.define("ordered(Tensor x) -> Tensor")
        library.impl("ordered", lambda x: torch.tensor(sorted(x.tolist())), "CPU")
        with pytest.raises(RuntimeError), torch.npu.graph(torch.npu.NPUGraph()):
            torch.ops.own.ordered(x)
        foothill.emulate("own::ordered")
        assert torch.ops.own.ordered(x).tolist() == [1, 2, 3]
        graph = torch.npu.NPUGraph()
        with torch.npu.graph(graph):
            result = torch.ops.own.ordered(x)
        x.neg_()
        graph.replay()
        assert result.tolist() == [-3, -2, -1]


@pytest.mark.parametrize("name", ["own::absent", "bgmv_shrink", ""])
def test_a_name_that_is_no_op(name):
    with pytest.raises(ValueError, match="There is no op"):
        foothill.emulate(name)
