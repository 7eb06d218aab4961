"""Streams that wait for an `ExternalEvent` before it is recorded."""

import datetime
import random
import threading

import pytest
import torch

from foothill import _C, RaceError


@pytest.fixture
def side():
    return torch.npu.Stream()


@pytest.fixture
def impatient():
    """The test runner may have threads of its own, which could record an event."""
    _C.set_event_timeout(datetime.timedelta(0))
    yield
    _C.set_event_timeout(datetime.timedelta(minutes=1))


def blocked():
    event = torch.npu.ExternalEvent()
    event.wait()
    return event


def test_work_queues_until_the_event_is_recorded_and_sees_what_came_before_it(side):
    x = torch.zeros(4).npu()
    event = blocked()
    y = (x + 1).square()
    done = torch.npu.current_stream().record_event()
    assert not torch.npu.current_stream().query()
    assert not done.query()
    with torch.npu.stream(side):
        x.fill_(2)
        event.record()
    assert done.query()
    assert y.tolist() == [9] * 4


def test_a_record_lets_one_wait_pass(side):
    event = torch.npu.ExternalEvent()
    event.record(side)
    event.wait()
    assert torch.npu.current_stream().query()
    with pytest.raises(RuntimeError, match="cannot be associated with multiple wait"):
        event.wait()


def test_a_stream_that_waits_for_a_blocked_one_is_blocked_too(side):
    x, third = torch.ones(2).npu(), torch.npu.Stream()
    event = blocked()
    x.mul_(3)
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        y, elsewhere = x + 1, x.to("npu:1")
        assert not side.query()
        event.record(third)
        assert (y.tolist(), elsewhere.tolist()) == ([4, 4], [3, 3])


@pytest.mark.parametrize(
    "wait",
    [
        lambda x: x.cpu(),
        lambda x: x.sum().item(),
        lambda x: x.nonzero(),
        lambda x: torch.npu.synchronize(),
        lambda x: torch.npu.empty_cache(),
        lambda x: torch.npu.current_stream().record_event().synchronize(),
    ],
)
def test_waiting_for_an_event_that_nobody_records_is_an_error(wait, side, impatient):
    x = torch.zeros(2).npu()
    event = blocked()
    x.add_(1)
    place = r"\S*test_blocked_streams.py:\d+"
    with pytest.raises(RuntimeError, match=rf"nobody records.\n.*since {place} .* at {place}"):
        wait(x)
    event.record(side)
    assert x.tolist() == [1, 1]


def test_the_host_waits_for_another_thread_to_record_the_event(side):
    x = torch.zeros(2).npu()
    event = blocked()
    x.add_(1)
    recorder = threading.Thread(target=event.record, args=(side,))
    recorder.start()
    assert x.tolist() == [1, 1]
    recorder.join()


def test_a_queued_download_is_not_there_yet(side):
    x = torch.ones(4).npu()
    event = blocked()
    host = (x * 2).to("cpu", non_blocking=True)
    with pytest.raises(RaceError, match="may not have arrived"):
        host.tolist()
    event.record(side)
    torch.npu.synchronize()
    assert host.tolist() == [2] * 4


def test_queued_work_is_checked_for_races_under_its_own_line(side):
    x, third = torch.zeros(2).npu(), torch.npu.Stream()
    event = blocked()
    x.add_(1)
    line = test_queued_work_is_checked_for_races_under_its_own_line.__code__.co_firstlineno + 3
    with torch.npu.stream(side):
        x.mul_(2)
    with pytest.raises(RaceError, match=rf"aten::add_ .*py:{line}\n"):
        event.record(third)


def test_an_error_in_queued_work_is_raised_by_the_record_and_the_rest_runs(side):
    x, index = torch.ones(2).npu(), torch.tensor([5]).npu()
    event = blocked()
    x.index_select(0, index)
    y = x + 1
    with pytest.raises((IndexError, RuntimeError), match=r"out of (range|DATA bounds|bounds)"):
        event.record(side)
    assert y.tolist() == [2, 2]


def test_record_stream_holds_a_block_for_a_blocked_stream(side):
    x = torch.ones(64).npu()
    with torch.npu.stream(side):
        event = blocked()
        y = x + 1
    x.record_stream(side)
    del x
    others = [torch.zeros(64, device="npu") for _ in range(4)]
    event.record()
    side.synchronize()
    assert y.tolist() == [2] * 64
    assert not any(other.any() for other in others)


@pytest.mark.parametrize("seed", range(20))
def test_queued_programs_give_the_cpus_values_though_their_temporaries_are_freed(seed, side):
    steps = [
        lambda a, b: a + b,
        lambda a, b: (a @ b).tanh(),
        lambda a, b: a.t().contiguous().sub_(b),
        lambda a, b: torch.cat([a, b]).sort(0).values[::2].clone(),
        lambda a, b: a[b.argmax(1)].softmax(0),
    ]

    def program(values, barrier):
        rng = random.Random(seed)
        for _ in range(30):
            values[rng.randrange(3)] = rng.choice(steps)(rng.choice(values), rng.choice(values))
            if rng.random() < 0.2:
                barrier()
        return values

    start = torch.randn(3, 8, 8, generator=torch.Generator().manual_seed(seed))
    inputs = [each.npu() for each in start]
    events = [blocked()]
    results = program(inputs, lambda: events.append(blocked()))
    random.Random(seed).shuffle(events)
    for event in events:
        event.record(side)
    for result, expected in zip(results, program(list(start), lambda: None), strict=True):
        assert torch.equal(result.cpu(), expected)


def test_a_host_function_runs_in_the_streams_order_and_in_each_replay(side):
    x, host, seen = torch.zeros(1).npu(), torch.zeros(1).pin_memory(), []

    def step():
        host.copy_(x.add_(1), non_blocking=True)
        torch.npu._launch_host_func(
            torch.npu.current_stream(), lambda t: seen.append(t.item()), host
        )

    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        step()
    event = blocked()
    step()
    graph.replay()
    assert seen == []
    event.record(side)
    assert seen == [1, 2]


def test_a_program_that_ends_with_a_blocked_stream_fails(python):
    result = python(
        """
        import torch, torch_npu
        x = torch.ones(1).npu()
        torch.npu.ExternalEvent().wait()
        x.add_(1)
        try:
            torch.npu.synchronize()
        except RuntimeError as error:
            print(error)
        """,
        check=False,
    )
    assert "nobody records" in result.stdout
    assert (result.returncode, "work that never ran" in result.stderr) == (1, True)
