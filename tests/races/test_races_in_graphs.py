"""Replayed and compiled code races where the same code does eagerly, and nowhere else."""

import contextlib

import pytest
import torch

from foothill import RaceError


def races(*calls):
    """Whether the calls race, each on a stream of its own."""
    torch.npu.synchronize()
    try:
        for call in calls:
            with torch.npu.Stream():
                call()
    except RaceError:
        return True
    return False


def captured(call):
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        call()
    return graph.replay


def rows(*values):
    return torch.tensor(values, dtype=torch.long, device="npu")


@pytest.mark.parametrize("row", range(3))
def test_a_replay_touches_what_its_indices_select_when_it_runs(row):
    cache, slot = torch.zeros(3, 4, device="npu"), rows(0)
    write = captured(lambda: cache.index_copy_(0, slot, torch.ones(1, 4, device="npu")))
    look_up = captured(lambda: torch.nn.functional.embedding(slot, cache))
    slot.fill_(1)
    assert races(write, cache[row].sum) == (row == 1)
    assert races(cache[row].zero_, look_up) == (row == 1)


def test_a_replay_with_no_indices_touches_nothing():
    cache, nothing = torch.zeros(3, 4, device="npu"), rows()
    assert not races(captured(lambda: cache.index_fill_(0, nothing, 1)), cache.sum)


def test_the_streams_of_one_graph_race_only_in_replays_whose_indices_meet():
    cache, first, second = torch.zeros(3, 4, device="npu"), rows(0), rows(0)
    side = torch.npu.Stream()

    def fork_and_join():
        main = torch.npu.current_stream()
        side.wait_stream(main)
        cache.index_fill_(0, first, 1)
        with side:
            cache.index_fill_(0, second, 2)
        main.wait_stream(side)
        cache.index_fill_(0, second, 3)

    replay = captured(fork_and_join)
    second.fill_(2)
    replay()
    assert cache[:, 0].tolist() == [1, 0, 3]
    second.fill_(0)
    with pytest.raises(
        RaceError, match=r"(write  aten::index_fill_ .*test_races_in_graphs.py.*\n.*){2}"
    ):
        replay()


def mixed(cache, slots, new):
    """Reads and writes a part of each row, in another way each."""
    cache[1, 1:].mul_(2)
    cache.index_copy_(0, slots, new)
    cache[slots + 1] = new
    cache.scatter_add_(0, slots[:, None] + 5, new)
    cache.scatter_(1, slots[:, None], 9)
    return cache[4:5].reshape(2, 2).t() + cache[slots + 3].sum() + cache.split(6)[1][0, 0]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dynamic": True},
        {"mode": "reduce-overhead"},
        {"backend": "npu"},
        {"backend": "npugraph_ex"},
    ],
    ids=str,
)
def test_compiled_code_races_on_the_same_elements_as_eager_code(options):
    torch.compiler.reset()
    compiled = torch.compile(mixed, fullgraph=True, **options)
    slots, new = rows(2), torch.full((1, 4), 5.0, device="npu")
    outcomes = []
    for function in (mixed, compiled):
        # Not at the start of its storage.
        cache = torch.arange(40.0, device="npu")[8:].view(8, 4)
        values = [function(cache, slots, new).tolist() for _ in range(3)], cache.tolist()
        step = lambda: function(cache, slots, new)  # noqa: B023, E731
        elements = [element for row in cache for element in row]
        reads = [races(step, element.clone) for element in elements]
        writes = [races(element.zero_, step) for element in elements]
        outcomes.append((values, reads, writes))
    assert outcomes[1] == outcomes[0]
    assert (sum(outcomes[0][1]), sum(outcomes[0][2])) == (13, 22)


def overwritten(x, slots, new):
    changed = x.index_copy_(0, slots, new).index_copy(0, slots + 1, new)
    x.fill_(3)
    return changed


def kept_and_stored(x, slots, new):
    changed = x.index_copy(0, slots, new)
    x.copy_(changed)
    return changed


def read_before(x, slots, new):
    old = x[2].clone()
    x.index_copy_(0, slots, new)
    x[1:] = x[:-1].clone()
    return old


@pytest.mark.parametrize("function", [overwritten, kept_and_stored, read_before])
def test_updating_an_input_in_place_changes_no_value(function):
    outcomes = []
    for each in (function, torch.compile(function, backend="npu")):
        x = torch.arange(16.0, device="npu").view(4, 4)
        result = each(x, rows(2), torch.zeros(1, 4, device="npu"))
        outcomes.append((x.add_(1).tolist(), result.tolist()))
    assert outcomes[1] == outcomes[0]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, contextlib.nullcontext])
@pytest.mark.parametrize("backend", [None, "npu"])
def test_batch_norm_writes_its_statistics_only_in_training(mode, backend):
    torch.compiler.reset()
    layer, x = torch.nn.BatchNorm2d(3).npu(), torch.randn(2, 3, 4, 4, device="npu")
    model = torch.compile(layer, backend=backend) if backend else layer
    for training in (False, True):
        layer.train(training)
        with mode():
            assert races(lambda: model(x), layer.running_mean.sum) == training
