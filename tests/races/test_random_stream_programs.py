"""Random programs on real tensors, against a brute-force model of happens-before.

The model has no clocks and no intervals. Each stream, each event and the host has the set of tasks
that come before it, and each byte has the list of tasks that touched it.
"""

import collections
import contextlib
import functools
import itertools
import random

import pytest
import torch

from foothill import RaceError

SHAPE = (4, 6)
STEPS = 30

INDEX_SETS = ([0], [2], [3], [0, 1], [1, 3])


def bytes_of(view):
    start, size = view.data_ptr(), view.itemsize
    indices = itertools.product(*map(range, view.shape))
    offsets = {sum(map(int.__mul__, index, view.stride())) for index in indices}
    return {start + offset * size + byte for offset in offsets for byte in range(size)}


class Model:
    def __init__(self):
        self.before = collections.defaultdict(frozenset)
        self.touched = collections.defaultdict(list)
        self.tasks = itertools.count()
        self.changed_uploads = set()
        self.must_fail = self.may_fail = False

    def end_of(self, party):
        return self.before[party] | self.before["host"]

    def wait(self, waiter, party):
        self.before[waiter] = self.end_of(waiter) | self.before[party]
        if waiter == "host":
            self.may_fail |= bool(self.changed_uploads)
            self.must_fail |= bool(self.changed_uploads & self.before["host"])

    def task(self, stream, reads=(), writes=()):
        task, before = next(self.tasks), self.end_of(stream)
        self.before[stream] = before | {task}
        for write, touched in ((False, reads), (True, writes)):
            for byte in touched:
                for other, other_writes in self.touched[byte]:
                    self.must_fail |= other not in self.before[stream] and (write or other_writes)
                self.touched[byte].append((task, write))

    def unfinished(self, byte, write):
        uses = self.touched[byte]
        return {task for task, writes in uses if writes == write} - self.before["host"]

    def wait_before_reuse(self, block, stream):
        done = self.end_of(stream)
        for byte in block:
            self.touched[byte] = [use for use in self.touched[byte] if use[0] not in done]


def add_to_block(tensor, rows, result):
    tensor[1:3, ::2].add_(1)


def read_block(tensor, rows, result):
    result.copy_(tensor[2:, 1:4].sum() + tensor.t()[5, :2].sum())


def read_joined(tensor, rows, result):
    """A compiler reads the two pieces under masks, in a loop that is as long as the tensor."""
    result.copy_(torch.cat([tensor[:1], result.expand(2, 6), tensor[3:]]).sum())


def write_rows(tensor, rows, result):
    tensor.index_copy_(0, rows, result.expand(len(rows), 6))


def read_columns(tensor, rows, result):
    result.copy_(tensor[1:, rows + 1].sum())


# For each step: the views of the tensor that it reads, and those that it writes, given its indices.
STEP_VIEWS = {
    add_to_block: lambda tensor, rows: ([], [tensor[1:3, ::2]]),
    read_block: lambda tensor, rows: ([tensor[2:, 1:4], tensor[:2, 5]], []),
    read_joined: lambda tensor, rows: ([tensor[:1], tensor[3:]], []),
    write_rows: lambda tensor, rows: ([], [tensor[row] for row in rows]),
    read_columns: lambda tensor, rows: ([tensor[1:, row + 1] for row in rows], []),
}


class Steps:
    """Runs a step compiled, replayed, or both. What it needs is made once, for all programs."""

    def __init__(self, streams):
        self.compiled = {step: torch.compile(step, dynamic=False) for step in STEP_VIEWS}
        self.capture_stream = torch.npu.Stream(0)
        # A step runs on a stream of its own, ordered as if it ran on the program's. That keeps its
        # temporaries, of which the model knows nothing, out of the blocks that the program gets.
        self.own_streams = {stream: torch.npu.Stream(0) for stream in streams}
        self.pool_owners = {stream: self.capture(lambda: None) for stream in streams}
        self.results = {stream: self.zeros(()) for stream in streams}
        # Each stream has its own indices, which change between a capture and its replays.
        self.indices = {
            (stream, count): self.zeros(count).long() for stream in streams for count in (1, 2)
        }
        self.values = {tuple(rows): torch.tensor(rows, device="npu:0") for rows in INDEX_SETS}
        for function, count in itertools.product(self.compiled.values(), (1, 2)):
            function(self.zeros(SHAPE), self.indices[streams[0], count], self.zeros(()))
        torch.npu.synchronize(0)

    def zeros(self, shape):
        return torch.zeros(shape, dtype=torch.int16, device="npu:0")

    def capture(self, call, pool=None):
        graph = torch.npu.NPUGraph()
        with self.capture_stream:
            graph.capture_begin(pool)
            call()
            graph.capture_end()
        return graph

    def run(self, step, tensor, rows, stream, compiled, replayed):
        function = self.compiled[step] if compiled else step
        indices = self.indices[stream, len(rows)]
        call = functools.partial(function, tensor, indices, self.results[stream])
        if replayed:
            call = self.capture(call, self.pool_owners[stream].pool()).replay
        own = self.own_streams[stream]
        own.wait_stream(stream)
        with own:
            indices.copy_(self.values[tuple(rows)])
            call()
        stream.wait_stream(own)


class Program:
    """Each action tells the model what it is about to do, and then does it."""

    def __init__(self, seed, streams, steps):
        self.steps = steps
        self.rng, self.model, self.streams = random.Random(seed), Model(), streams
        self.events = {stream.device: [torch.npu.Event() for _ in range(2)] for stream in streams}
        self.pinned = torch.zeros(SHAPE, dtype=torch.int16).pin_memory()
        self.recorded = collections.defaultdict(set)
        self.owners = streams * 2
        self.tensors = [self.empty(stream) for stream in self.owners]

    def empty(self, stream):
        with stream:
            return torch.empty(SHAPE, dtype=torch.int16, device=stream.device)

    def tensor(self, device):
        return self.rng.choice([tensor for tensor in self.tensors if tensor.device == device])

    def slices(self, tensors):
        """A random strided view of each tensor, all of one shape."""
        lengths = [self.rng.randint(1, size // 2) for size in SHAPE]
        transposed = self.rng.random() < 0.3
        for tensor in tensors:
            for dim, length in enumerate(lengths):
                step = self.rng.randint(1, 2)
                start = self.rng.randrange(SHAPE[dim] - (length - 1) * step)
                stop = start + (length - 1) * step + 1
                tensor = torch.ops.aten.slice(tensor, dim, start, stop, step)
            yield tensor.t() if transposed else tensor

    def rows(self, stream):
        start, length = self.rng.randrange(24), self.rng.randint(1, 4)
        host = self.pinned.view(-1)[start : start + length]
        step = self.rng.randint(1, 6)
        return host, self.tensor(stream.device).view(-1)[::step][: len(host)]

    def fill(self, stream):
        (view,) = self.slices([self.tensor(stream.device)])
        self.model.task(stream, writes=bytes_of(view))
        view.fill_(1)

    def compute(self, stream):
        tensor = self.tensor(stream.device)
        sizes, strides = ([self.rng.randint(low, 3) for _ in range(3)] for low in (1, 0))
        view = tensor.view(torch.uint8).as_strided(sizes, strides, self.rng.randrange(29))
        # The allocator gives the same block to the result that it would give to this.
        result = bytes_of(torch.empty(sizes, dtype=torch.uint8, device=stream.device))
        self.model.task(stream, reads=bytes_of(view), writes=result)
        assert bytes_of(view.bitwise_not()) == result

    def copy(self, stream):
        source = self.tensor(stream.device)
        target = self.rng.choice([tensor for tensor in self.tensors if tensor is not source])
        source, target = self.slices([source, target])
        other = torch.npu.current_stream(target.device)
        self.model.wait(stream, other)
        self.model.task(stream, reads=bytes_of(source), writes=bytes_of(target))
        self.model.wait(other, stream)
        target.copy_(source)

    def download(self, stream):
        host, on_device = self.rows(stream)
        self.model.task(stream, reads=bytes_of(on_device), writes=bytes_of(host))
        host.copy_(on_device, non_blocking=True)

    def upload(self, stream):
        host, on_device = self.rows(stream)
        self.model.task(stream, reads=bytes_of(host), writes=bytes_of(on_device))
        on_device.copy_(host, non_blocking=True)

    def use_pinned(self, stream):
        element = self.pinned.view(-1)[self.rng.randrange(24)]
        if self.model.unfinished(element.data_ptr(), write=True):
            self.model.must_fail = True
            self.rng.choice([element.item, element.tolist, element.numpy().sum, element.zero_])()
            torch.zeros(1, device=stream.device)  # The error may come only with the next task.
        else:
            self.model.changed_uploads |= self.model.unfinished(element.data_ptr(), write=False)
            element += 1

    def step(self, stream):
        """A small function of a tensor, compiled or replayed."""
        if stream.device.index != 0:
            return
        step, rows = self.rng.choice(list(STEP_VIEWS)), self.rng.choice(INDEX_SETS)
        tensor = self.tensor(stream.device)
        reads, writes = (
            set().union(*map(bytes_of, each)) for each in STEP_VIEWS[step](tensor, rows)
        )
        self.model.task(stream, reads=reads, writes=writes)
        compiled, replayed = self.rng.choice([(True, False), (False, True), (True, True)])
        self.steps.run(step, tensor, rows, stream, compiled, replayed)

    def record_stream(self, stream):
        tensor = self.tensor(stream.device)
        self.recorded[id(tensor)].add(stream)
        tensor.record_stream(stream)

    def replace(self, stream):
        """Frees a tensor, and allocates another."""
        place = self.rng.choice(
            [i for i, t in enumerate(self.tensors) if t.device == stream.device]
        )
        for user in self.recorded.pop(id(self.tensors[place]), set()) - {self.owners[place]}:
            self.model.wait_before_reuse(bytes_of(self.tensors[place]), user)
        self.tensors[place] = None
        self.tensors[place], self.owners[place] = self.empty(stream), stream

    def record(self, stream):
        event = self.rng.choice(self.events[stream.device])
        self.model.before[event] = self.model.end_of(stream)
        event.record(stream)

    def wait(self, stream):
        party = self.rng.choice([*self.streams, *itertools.chain(*self.events.values())])
        self.model.wait(stream, party)
        (stream.wait_event if isinstance(party, torch.Event) else stream.wait_stream)(party)

    def host_wait(self, stream):
        event = self.rng.choice(self.events[stream.device])
        party = self.rng.choice([stream, event])
        if party is stream or event.npu_event:
            self.model.wait("host", party)
        self.rng.choice([party.synchronize, party.query])()

    def read_on_host(self, stream):
        element = self.tensor(stream.device).view(-1)[self.rng.randrange(24)]
        self.model.task(stream, reads=bytes_of(element))
        self.model.wait("host", stream)
        self.rng.choice([element.item, element.cpu])()

    ACTIONS = (fill, fill, compute, compute, copy, download, upload, use_pinned, record_stream)
    ACTIONS += (replace, record, record, wait, wait, wait, wait, host_wait, read_on_host)
    ACTIONS += (step, step, step, wait)

    def run(self):
        """Says whether the program ended in a race."""
        for step in range(STEPS):
            stream, action = self.rng.choice(self.streams), self.rng.choice(self.ACTIONS)
            self.model.may_fail = False
            try:
                with stream:
                    action(self, stream)
            except RaceError:
                assert self.model.must_fail or self.model.may_fail, f"false alarm in step {step}"
                return True
            assert not self.model.must_fail, f"miss in step {step}"
        return False


def check(seeds):
    streams = [torch.npu.default_stream(0), torch.npu.Stream(0), torch.npu.Stream(0)]
    steps = Steps(streams)
    streams.append(torch.npu.Stream(1))
    outcomes = collections.Counter()
    for seed in seeds:
        try:
            outcomes[Program(seed, streams, steps).run()] += 1
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}") from error
        finally:
            for device in range(2):
                with contextlib.suppress(RaceError):  # A changed source that nothing waited for.
                    torch.npu.synchronize(device)
    assert min(outcomes[True], outcomes[False]) > len(seeds) / 5, outcomes


def test_two_thousand_programs():
    check(range(2000))


@pytest.mark.slow
@pytest.mark.parametrize("start", range(0, 100_000, 25_000))
def test_a_hundred_thousand_programs(start):
    check(range(start, start + 25_000))
