"""What is a race, and what orders two streams."""

import contextlib
import threading

import pytest
import torch
from torch.nn import functional as F

from foothill import RaceError


def ready(*shape, device="npu"):
    tensor = torch.ones(shape, device=device)
    torch.npu.synchronize(device)
    return tensor


def expecting(race):
    return pytest.raises(RaceError) if race else contextlib.nullcontext()


@pytest.mark.parametrize(
    ("first", "second", "race"),
    [
        (lambda x: x.add_(1), lambda x: x.sum(), True),
        (lambda x: x.sum(), lambda x: x.add_(1), True),
        (lambda x: x.zero_(), lambda x: x.zero_(), True),
        (lambda x: x.sum(), lambda x: x.sum(), False),
        (lambda x: x[:5].zero_(), lambda x: x[4:].sum(), True),
        (lambda x: x[:4].zero_(), lambda x: x[4:].zero_(), False),
        (lambda x: x[:, 0].zero_(), lambda x: x[:, 1].zero_(), False),
        (lambda x: x[:, 0].zero_(), lambda x: x[7].sum(), True),
        (lambda x: x.diagonal().zero_(), lambda x: x.diagonal(1).zero_(), False),
        (lambda x: x[0, 0].zero_(), lambda x: x.view(torch.uint8)[0, 3].clone(), True),
        (lambda x: x.zero_(), lambda x: x[:0].sum(), False),
        (lambda x: x.zero_(), lambda x: (x.t().view(8, 8), torch.zeros_like(x)), False),
        (lambda x: x.zero_(), lambda x: x.cpu(), True),
        (lambda x: x.zero_(), lambda x: x[0, 0].item(), True),
        (lambda x: x.zero_(), lambda x: x.resize_(9999), True),
        (lambda x: x.zero_(), lambda x: torch.cat([x[:0], x]), True),
        (lambda x: torch.neg(x[0], out=x[1]), lambda x: x[1].sum(), True),
        (lambda x: torch._foreach_mul_([x[0], x[1]], 2), lambda x: x[1].sum(), True),
        (lambda x: F.batch_norm(x[2:], x[0], x[1], training=True), lambda x: x[1].sum(), True),
    ],
)
def test_races_go_by_the_bytes_touched(side, first, second, race):
    x = ready(8, 8)
    with side:
        first(x)
    with expecting(race):
        second(x)


INDEXED_WRITES = {
    "index_copy_": lambda x, i: x.index_copy_(0, i, x.new_ones(2, 8)),
    "index_add_": lambda x, i: x.t().index_add_(-1, i, x.new_ones(8, 2)),
    "index_fill_": lambda x, i: x.index_fill_(0, i - 8, 0),
    "index_put_": lambda x, i: x.index_put_([i], x.new_ones(())),
    "scatter_": lambda x, i: x.scatter_(0, i[:, None].expand(2, 8), 0),
    "put_": lambda x, i: x.t().put_(i, x.new_ones(2)),
}
INDEXED_READS = {
    "embedding": lambda x, i: F.embedding(i, x),
    "index": lambda x, i: x[i, 2:5],
    "gather": lambda x, i: x.t().gather(1, i[None]),
    "take": lambda x, i: x.take(i * 8 + 3),
}


@pytest.mark.parametrize("row", [0, 1, 5, 6])
@pytest.mark.parametrize("name", [*INDEXED_WRITES, *INDEXED_READS])
def test_an_indexing_op_touches_what_its_indices_pick(side, name, row):
    x, index = ready(8, 8), torch.tensor([5, 1]).npu()
    with side:
        (INDEXED_WRITES | INDEXED_READS)[name](x, index)
    with expecting(row in (1, 5)):
        x[row].zero_()


def test_too_many_indices_race_only_with_the_whole(side):
    x, index = ready(8), torch.zeros(100_000, dtype=torch.long).npu()
    with side:
        x.index_fill_(0, index, 0)
    x[1:].sum()
    with pytest.raises(RaceError):
        x.sum()


def on(stream, work):
    with stream:
        return work()


@pytest.mark.parametrize(
    "order",
    [
        lambda main, side, y: main.wait_stream(side),
        lambda main, side, y: main.wait_event(side.record_event()),
        lambda main, side, y: side.record_event().wait(),
        lambda main, side, y: side.record_event().synchronize(),
        lambda main, side, y: side.record_event().query(),
        lambda main, side, y: side.synchronize(),
        lambda main, side, y: side.query(),
        lambda main, side, y: torch.npu.synchronize(),
        lambda main, side, y: torch.accelerator.synchronize(),
        lambda main, side, y: torch.npu.empty_cache(),
        lambda main, side, y: on(side, y.item),
        lambda main, side, y: on(side, y.cpu),
        lambda main, side, y: on(side, y.nonzero),
        lambda main, side, y: on(side, lambda: y[y > 0]),
        lambda main, side, y: on(side, lambda: y[torch.tensor([0])]),
        lambda main, side, y: on(side, lambda: y.repeat_interleave(y.long())),
        lambda main, side, y: on(side, lambda: torch.ones(1).npu(non_blocking=True)),
    ],
)
def test_what_gives_order(main, side, order):
    x, y = ready(4), ready(1)
    with side:
        x.mul_(2)
    order(main, side, y)
    assert x.sum().item() == 8


@pytest.mark.parametrize(
    "not_order",
    [
        lambda main, side, y: side.wait_stream(main),
        lambda main, side, y: main.wait_event(torch.npu.Event()),
        lambda main, side, y: torch.npu.Event().synchronize(),
        lambda main, side, y: main.synchronize(),
        lambda main, side, y: y.item(),
        lambda main, side, y: torch.npu.synchronize(1),
        lambda main, side, y: (torch.npu.memory_stats(), torch.npu.mem_get_info()),
        lambda main, side, y: on(side, lambda: y[y.long() - 1]),
        lambda main, side, y: on(side, lambda: y.to("cpu", non_blocking=True)),
        lambda main, side, y: [torch.empty(9).npu().record_stream(side) for _ in range(99)],
    ],
)
def test_what_gives_none(main, side, not_order):
    x, y = ready(4), ready(1)
    with side:
        x.mul_(2)
    not_order(main, side, y)
    with pytest.raises(RaceError):
        x.sum()


def test_an_event_covers_only_the_work_before_it_and_order_is_transitive(main, side):
    early, late, third = ready(4), ready(4), torch.npu.Stream(priority=-1)
    with side:
        early.zero_()
        third.wait_event(side.record_event())
        late.zero_()
    main.wait_stream(third)
    early.sum()
    with pytest.raises(RaceError):
        late.sum()


def test_a_copy_between_cards_orders_their_current_streams_only():
    source, target, side = ready(4), ready(4, device="npu:1"), torch.npu.Stream(1)
    target.mul_(2).copy_(source.mul_(2)).mul_(2)
    side.wait_stream(torch.npu.current_stream(1))
    with side:
        target.sum()
    with pytest.raises(RaceError, match=r"aten::copy_ +stream 0 of npu:0"):
        target.copy_(source)


@pytest.mark.parametrize("recorded", [False, True])
def test_a_freed_block_that_another_stream_may_still_read(side, recorded):
    x = ready(1000)
    address = x.data_ptr()
    with side:
        x.sum()
    if recorded:
        x.record_stream(side)
    del x
    if not recorded:
        with pytest.raises(RaceError, match=r"(?s)freed.*record_stream\(<stream \d+>\)"):
            torch.zeros(1000, device="npu")
        return
    assert torch.zeros(1000, device="npu").data_ptr() != address
    assert (
        torch.npu.memory_stats()["active.all.current"]
        > (torch.npu.memory_stats()["allocation.all.current"])
    )
    side.synchronize()
    assert torch.zeros(1000, device="npu").data_ptr() == address


def test_a_result_born_in_such_a_block_is_caught_too(side):
    other, x = ready(1000), ready(1000)
    with side:
        x.sum()
    del x
    with pytest.raises(RaceError, match="aten::neg"):
        other.neg()


def test_a_new_tensor_needs_a_wait_before_another_stream_fills_it(side):
    torch.ones(1000, device="npu")
    fresh = torch.empty(1000, device="npu")
    with pytest.raises(RaceError, match=r"(?s)freed.*wait_stream\(<stream 0>\)"), side:
        fresh.zero_()


def test_held_blocks_come_back_without_any_synchronisation(main, side):
    before = torch.npu.memory_reserved()
    for _ in range(500):
        x = torch.ones(2**16, device="npu")
        side.wait_stream(main)
        with side:
            x.sum()
        x.record_stream(side)
    assert torch.npu.memory_reserved() - before < 16 * 2**20


@pytest.mark.parametrize("threaded", [False, True])
def test_backward_follows_autograds_stream_rules(main, side, threaded):
    weight = ready(4).requires_grad_()
    with torch.autograd.set_multithreading_enabled(threaded):
        with side:
            hidden = weight.exp()
        main.wait_stream(side)
        (hidden * hidden).sum().backward()
        assert weight.grad.sum().item() == pytest.approx(8 * torch.e**2)

        other = ready(4).requires_grad_()
        with side:
            other.exp().sum().backward()
        with pytest.raises(RaceError):
            other.grad.sum()


@pytest.mark.parametrize("threaded", [False, True])
def test_a_race_inside_backward(side, threaded):
    weight, saved = ready(4).requires_grad_(), ready(4)
    loss = (weight * saved).sum()
    side.wait_stream(torch.npu.current_stream())
    with side:
        saved.data.zero_()
    with torch.autograd.set_multithreading_enabled(threaded), pytest.raises(RaceError):
        loss.backward()


def test_threads_on_one_stream_take_turns():
    counters = ready(100_000)
    threads = [
        threading.Thread(target=lambda: [counters.add_(1) for _ in range(200)]) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert counters.unique().tolist() == [801]


def test_launch_blocking_orders_everything(python):
    source = """
        import torch
        x = torch.ones(4, device="npu")
        with torch.npu.Stream():
            x.mul_(2)
        print(x.to("cpu", non_blocking=True).tolist())
    """
    assert python(source, env={"ASCEND_LAUNCH_BLOCKING": "1"}).stdout == "[2.0, 2.0, 2.0, 2.0]\n"
    refused = python(source, env={"ASCEND_LAUNCH_BLOCKING": "yes"}, check=False)
    assert "should be 0 or 1" in refused.stderr


@pytest.mark.parametrize(
    "waits", [torch.Tensor.item, torch.Tensor.cpu, torch.nonzero, lambda x: x.new_tensor([1])]
)
def test_sync_debug_mode(waits):
    x = ready(1)
    try:
        torch.npu.set_sync_debug_mode("warn")
        with pytest.warns(UserWarning, match="called a synchronizing NPU operation") as caught:
            waits(x)
        assert len(caught) == 1
        torch.npu.set_sync_debug_mode(2)
        (x + 1).to("cpu", non_blocking=True).npu(non_blocking=True)
        with pytest.raises(RuntimeError, match="called a synchronizing NPU operation"):
            waits(x)
        with pytest.raises(RuntimeError, match="invalid value"):
            torch.npu.set_sync_debug_mode("loud")
        assert torch.npu.get_sync_debug_mode() == 2
    finally:
        torch.npu.set_sync_debug_mode("default")
