"""Task groups, which give a captured graph new host arguments."""

import contextlib
import functools

import pytest
import torch
import torch_npu

from foothill import RaceError


@contextlib.contextmanager
def updating(stream, handle):
    with torch.npu.stream(stream):
        torch.npu.graph_task_update_begin(stream, handle)
        try:
            yield
        finally:
            torch.npu.graph_task_update_end(stream)


class Layers:
    """A graph of three layers `x = 2 * (x + shift)`, each of whose shifts can be updated."""

    def __init__(self, with_events=True):
        self.x, self.stream = torch.ones(4).npu(), torch.npu.Stream()
        self.graph, self.tasks = torch.npu.NPUGraph(), []
        with torch.npu.graph(self.graph):
            stream, value = torch.npu.current_stream(), self.x
            for _ in range(3):
                event, out = torch.npu.ExternalEvent(), torch.empty_like(value)
                if with_events:
                    event.wait(stream)
                    event.reset(stream)
                torch.npu.graph_task_group_begin(stream)
                torch.add(value, 0, out=out)
                handle = torch.npu.graph_task_group_end(stream)
                weak = [torch_npu._C._weak_ref_tensor(each) for each in (value, out)]
                self.tasks.append((handle, event, *weak))
                value = out * 2
        self.result = value

    def update(self, shift):
        for handle, event, value, out in self.tasks:
            with updating(self.stream, handle):
                torch.add(value, shift, out=out)
            event.record(self.stream)


@pytest.mark.parametrize("replay_first", [True, False])
def test_a_replay_uses_the_update_whichever_is_called_first(replay_first):
    layers = Layers()
    for shift in (1, 5, 2):
        if not replay_first:
            layers.update(shift)
        layers.graph.replay()
        later = layers.result + 0.5
        if replay_first:
            layers.update(shift)
        assert later.tolist() == [8 + 14 * shift + 0.5] * 4


def test_a_group_runs_as_captured_until_it_is_updated_and_then_stays_updated():
    layers = Layers(with_events=False)
    layers.graph.replay()
    assert layers.result.tolist() == [8] * 4
    layers.update(1)
    torch.npu.synchronize()
    assert layers.result.tolist() == [8] * 4
    for _ in range(2):
        layers.graph.replay()
        assert layers.result.tolist() == [22] * 4


def test_an_update_races_with_a_replay_that_may_still_run():
    layers = Layers(with_events=False)
    layers.graph.replay()
    with pytest.raises(RaceError, match=r"graph replay.*\n.*task group update"):
        layers.update(1)


def test_the_tensors_of_an_update_are_checked_for_races():
    layers, other = Layers(with_events=False), torch.ones(4).npu()
    handle, _, _, out = layers.tasks[0]
    with updating(layers.stream, handle):
        torch.add(other, 0, out=out)
    torch.npu.synchronize()
    layers.graph.replay()
    with torch.npu.stream(layers.stream), pytest.raises(RaceError, match="graph replay"):
        other.zero_()


def test_a_graph_can_record_an_event_for_work_outside_it():
    x, event, side = torch.zeros(2).npu(), torch.npu.ExternalEvent(), torch.npu.Stream()
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        x.add_(1)
        event.record()
    with torch.npu.stream(side):
        event.wait()
        y = x * 10
    graph.replay()
    side.synchronize()
    assert y.tolist() == [10, 10]


def test_misuse_of_an_update_is_refused_and_changes_nothing():
    layers = Layers(with_events=False)
    (handle, _, value, _), stream = layers.tasks[0], layers.stream
    with (
        pytest.raises(RuntimeError, match=r"which has 1, but stream \d+ was given 0"),
        updating(stream, handle),
    ):
        pass
    with pytest.raises(RuntimeError, match="107033"):
        torch.npu.graph_task_update_end(stream)
    with pytest.raises(RuntimeError, match="was given 0"), updating(stream, handle):
        with pytest.raises(RuntimeError, match="107033"):
            torch.npu.graph_task_update_begin(stream, handle)
        with pytest.raises(RuntimeError, match="where ops do not run"):
            value.cpu()
    with pytest.raises(RuntimeError, match="is not being captured"):
        torch.npu.graph_task_group_begin(stream)
    with (
        pytest.raises(RuntimeError, match="ends inside a task group"),
        torch.npu.graph(torch.npu.NPUGraph()),
    ):
        torch.npu.graph_task_group_begin(torch.npu.current_stream())
    layers.graph.replay()
    assert layers.result.tolist() == [8] * 4


def test_a_weak_reference_shares_the_bytes_and_does_not_keep_them_allocated():
    before = torch.npu.memory_allocated()
    x = torch.arange(2.0**20).npu()
    weak = torch_npu._C._weak_ref_tensor(x[1::2])
    x.neg_()
    assert weak[:2].tolist() == [-1, -3]
    del x
    assert torch.npu.memory_allocated() == before
    torch.npu.empty_cache()
    assert weak.cpu().shape == (2**19,)  # Its values mean nothing now, but the host survives.


@pytest.mark.parametrize("replay_first", [True, False])
def test_update_gives_new_lengths_to_the_attention_that_was_dispatched(replay_first):
    query, key, value = (torch.randn(1, 2, rows, 16).half() for rows in (1, 32, 32))
    on_card = [each.npu() for each in (query, key, value)]
    options = {"num_heads": 2, "input_layout": "BNSD", "scale": 0.25}
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph, auto_dispatch_capture=True):
        attended, _ = torch_npu.npu_fused_infer_attention_score(
            *on_card, actual_seq_lengths_kv=[32], **options
        )
        result = attended.float()
    for length in (3, 20):
        steps = [
            graph.replay,
            functools.partial(graph.update, [{"actual_seq_lengths_kv": [length]}]),
        ]
        for step in steps if replay_first else reversed(steps):
            step()
        weights = (query.float() @ key[:, :, :length].float().mT * 0.25).softmax(-1)
        expected = weights @ value[:, :, :length].float()
        torch.testing.assert_close(result.cpu(), expected, atol=5e-3, rtol=5e-3)
