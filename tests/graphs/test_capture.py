"""Capture and replay, which behave as on a card."""

import copy
import json

import pytest
import torch
from torch import nn
from torch_npu.npu.npugraph_ex.scope import deterministic

from foothill import RaceError


def captured(work, **keywords):
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph, **keywords):
        assert torch.npu.is_current_stream_capturing()
        result = work()
    assert not torch.npu.is_current_stream_capturing()
    return graph, result


def test_a_capture_computes_nothing_and_a_replay_uses_its_addresses():
    counter, scale = torch.zeros(2).npu(), torch.tensor(10.0)
    graph, result = captured(lambda: counter.add_(1) * scale)
    assert counter.tolist() == [0, 0]
    scale.zero_()  # It was on the host, so its value is part of the graph.
    graph.replay()
    graph.replay()
    assert result.tolist() == [20, 20]

    old, counter.data = counter.data, torch.zeros(2).npu()
    graph.replay()
    assert (result.tolist(), old.tolist(), counter.tolist()) == ([30, 30], [3, 3], [0, 0])


@pytest.mark.parametrize(
    "op",
    [
        nn.functional.mse_loss,
        nn.functional.smooth_l1_loss,
        lambda x, y: (x + y).logcumsumexp(0),
        lambda x, y: torch.geqrf(x + y),
    ],
    ids=["mse_loss", "smooth_l1_loss", "logcumsumexp", "geqrf"],
)
def test_losses_and_ops_without_a_meta_kernel_replay(op):
    x, y = torch.zeros(3, 2).npu(), torch.ones(3, 2).npu()
    graph, result = captured(lambda: op(x, y))
    x.copy_(torch.arange(6.0).view(3, 2))
    graph.replay()
    torch.testing.assert_close(result, op(x.cpu(), y.cpu()), rtol=0, atol=0, check_device=False)


@pytest.mark.needs_torch("accelerator_graph")
def test_pytorchs_own_graph_api(tmp_path):
    x, out, graph = torch.ones(3).npu(), torch.empty(0).npu(), torch.accelerator.Graph()
    with torch.Stream(), graph:
        assert torch.accelerator.current_stream().is_capturing()
        torch.cumsum(x, 0, out=out)
    graph.replay()
    assert out.tolist() == [1, 2, 3]
    graph.debug_dump(str(tmp_path / "graph.json"))
    assert [op["name"] for op in json.loads((tmp_path / "graph.json").read_text())] == [
        "aten::cumsum"
    ]


def test_a_private_pool_keeps_its_blocks_until_the_graph_goes():
    x = torch.ones(2**20).npu()
    torch.npu.empty_cache()
    before, side = torch.npu.memory_reserved(), torch.npu.Stream()
    graph, _ = captured(lambda: x.add_(x * 2).shape, stream=side)
    torch.npu.empty_cache()
    assert torch.npu.memory_reserved() > before
    with side:
        bystander = torch.zeros_like(x)
        graph.replay()
        assert (x[0].item(), bystander.count_nonzero().item()) == (3, 0)
    del graph, bystander
    torch.npu.empty_cache()
    assert torch.npu.memory_reserved() == before


@pytest.mark.parametrize("shared", [False, True])
def test_graphs_share_memory_only_through_a_pool(shared):
    x = torch.ones(100).npu()
    first, scratch = captured(lambda: (x + 1).data_ptr())
    _second, result = captured(lambda: x + 2, pool=first.pool() if shared else None)
    assert (result.data_ptr() == scratch) == shared


def test_random_ops_advance_with_each_replay_as_in_eager_code():
    def draw():
        return nn.functional.dropout(torch.rand(50, device="npu"))

    torch.manual_seed(1)
    expected = [draw() for _ in range(3)]
    torch.manual_seed(1)
    graph, result = captured(draw)
    for values in expected:
        graph.replay()
        assert torch.equal(result, values)


def test_a_replay_runs_each_op_at_the_level_of_its_capture():
    x, w = torch.randn(64, 600).npu(), torch.randn(600, 64).npu()

    def products():
        with deterministic(3):
            strict = x @ w
        return strict, x @ w

    expected = products()
    assert not torch.equal(*expected)
    graph, results = captured(products)
    with deterministic(2):
        graph.replay()
    assert all(map(torch.equal, results, expected))


def test_pinned_copies_are_replayed():
    source, target = torch.ones(2).pin_memory(), torch.zeros(2).pin_memory()
    graph, _ = captured(lambda: target.copy_(source.npu(non_blocking=True) * 2, non_blocking=True))
    source.fill_(4)
    graph.replay()
    torch.npu.synchronize()
    assert target.tolist() == [8, 8]


def forked(x, join=True, wait_before_reading=True):
    origin, side = torch.npu.current_stream(), torch.npu.Stream()
    side.wait_stream(origin)
    with side:
        assert torch.npu.is_current_stream_capturing()
        branch = x * 2
    if wait_before_reading and join:
        origin.wait_stream(side)
    result = branch + 1 if join else None
    if join:
        origin.wait_stream(side)
    return result


def test_a_side_stream_forks_and_joins():
    x = torch.ones(2).npu()
    graph, result = captured(lambda: forked(x))
    graph.replay()
    assert result.tolist() == [3, 3]


def test_races_inside_a_capture_and_against_a_replay():
    x = torch.ones(2).npu()
    with pytest.raises(RaceError, match="aten::mul"):
        captured(lambda: forked(x, wait_before_reading=False))
    graph, result = captured(lambda: x + 1)
    with torch.npu.Stream():
        graph.replay()
    with pytest.raises(RaceError, match="graph replay"):
        result.sum()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x[0].item(), r"\.item\(\).*107027"),
        (lambda x: x.nonzero(), "aten::nonzero.*107027"),
        (lambda x: x[x > 0], "107027"),
        (lambda x: x.cpu(), "blocking copy.*107027"),
        (lambda x: torch.tensor([1.0], device="npu"), "blocking copy.*107027"),
        (lambda x: torch.npu.synchronize(), "synchronising the device.*107027"),
        (lambda x: torch.npu.current_stream().synchronize(), "107027"),
        (lambda x: torch.npu.current_stream().record_event().query(), "an event.*107027"),
        (lambda x: forked(x, join=False), r"107025.*wait_stream"),
        (lambda x: torch.npu.Stream().wait_stream(torch.npu.current_stream()), "107025"),
        (lambda x: torch.npu.NPUGraph().capture_begin(), "already being captured"),
        (lambda x: x @ x.new_ones(3, 3), "size mismatch|same reduction dim"),
    ],
)
def test_a_mistake_is_named_and_the_process_goes_on(mistake, message):
    x = torch.ones(2).npu()
    with pytest.raises(RuntimeError, match=message):
        captured(lambda: mistake(x))
    assert torch.npu.current_stream() == torch.npu.default_stream()
    graph, result = captured(lambda: forked(x))
    graph.replay()
    assert result.tolist() == [3, 3]


def test_a_capture_survives_a_caught_wait_for_its_stream():
    def work():
        result = torch.ones(1, device="npu") + 1
        for wait in (result.item, result.cpu, torch.npu.current_stream().synchronize):
            with pytest.raises(RuntimeError, match="107027"):
                wait()
        return result

    graph, result = captured(work)
    graph.replay()
    assert result.item() == 2


def test_another_swallowed_mistake_invalidates_the_capture():
    def work():
        with pytest.raises(RuntimeError):
            torch.npu.synchronize()

    with pytest.raises(RuntimeError, match=r"invalidated by.*507903"):
        captured(work)


def test_misusing_the_graph_object():
    graph = torch.npu.NPUGraph()
    with pytest.raises(RuntimeError, match="non-default stream"):
        graph.capture_begin()
    for call in (graph.replay, graph.pool, graph.capture_end):
        with pytest.raises(RuntimeError, match="without a"):
            call()
    with torch.npu.graph(graph):
        pass
    with pytest.raises(RuntimeError, match="already owns"), torch.npu.graph(graph):
        pass
    with pytest.raises(RuntimeError, match="replaying a graph"):
        captured(graph.replay)
    graph.reset()
    with torch.npu.graph(graph):
        result = torch.ones(1, device="npu")
    graph.replay()
    assert result.item() == 1


def test_a_replay_over_released_memory_raises():
    inputs = [torch.ones(2**23).npu()]
    graph, _ = captured(lambda: inputs[0].sum())
    inputs.clear()
    graph.replay()  # Still cached, so a card would read it too.
    torch.npu.empty_cache()
    with pytest.raises(RuntimeError, match="has been freed since the capture"):
        graph.replay()


def make_model():
    torch.manual_seed(0)
    layers = [nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4), nn.GELU(), nn.LayerNorm(6), nn.Linear(6, 1)]
    return nn.Sequential(*layers).npu()


@pytest.mark.parametrize("threaded", [False, True])
@pytest.mark.parametrize("fused", [False, True])
def test_a_whole_training_step(threaded, fused):
    batches = torch.randn(4, 5, 2, 8).npu()
    batch = batches[0].clone()

    def trainer(model):
        optimizer = torch.optim.Adam(model.parameters(), capturable=True, fused=fused)

        def step():
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()

        step()  # Makes the optimizer's state.
        return step

    eager, graphed = make_model(), make_model()
    eager_step, graphed_step = trainer(eager), trainer(graphed)
    with torch.autograd.set_multithreading_enabled(threaded):
        graph, _ = captured(graphed_step)
    for fresh in batches:
        batch.copy_(fresh)
        eager_step()
        graph.replay()
    torch.testing.assert_close(graphed.state_dict(), eager.state_dict(), rtol=0, atol=0)


def test_graphed_callables_train_like_the_originals():
    eager = (make_model()[2:], nn.functional.mse_loss)
    samples = (
        (torch.zeros(5, 6).npu(),),
        (torch.zeros(5, 1).npu().requires_grad_(), torch.zeros(5, 1).npu()),
    )
    graphed = torch.npu.make_graphed_callables(copy.deepcopy(eager), samples)
    batches = torch.randn(3, 5, 7).npu()
    for model, loss in (eager, graphed):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for batch in batches:
            optimizer.zero_grad()
            loss(model(batch[:, :6]), batch[:, 6:]).backward()
            optimizer.step()
    torch.testing.assert_close(graphed[0].state_dict(), eager[0].state_dict())
    with pytest.raises(RuntimeError, match="captured for shapes"):
        graphed[0](torch.zeros(1, 6).npu())
    assert graphed[0].eval()(torch.zeros(1, 6).npu()).shape == (1, 1)


def test_only_a_graph_captured_for_it_can_be_updated():
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        pass
    with pytest.raises(RuntimeError, match="setting auto_dispatch_capture=True"):
        graph.update([{"actual_seq_lengths": [1]}])
    graph.reset()
    with torch.npu.graph(graph, auto_dispatch_capture=True):
        pass
    graph.update([{"actual_seq_lengths": [1]}])
    with pytest.raises(RuntimeError, match="there are 0 operators"):
        graph.update([{}, {}])


@pytest.mark.parametrize(
    "op", [torch.linalg.svd, torch.linalg.eig, lambda x: [torch.fft.rfftn(x, dim=(0, 2))]]
)
def test_captured_results_have_eagers_strides(op):
    x = torch.randn(3, 4, 4).npu()
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        results = op(x)
    graph.replay()
    torch.testing.assert_close(list(results), list(op(x)), rtol=0, atol=0, check_stride=True)
