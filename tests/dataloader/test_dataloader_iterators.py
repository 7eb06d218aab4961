"""DataLoader, its iterators and its messages, with batches that start or end on npu."""

import dataclasses
import itertools
import multiprocessing
from functools import partial

import pytest
import torch
from torch.testing import assert_close
from torch.utils import data
from torch.utils.data import IterableDataset, TensorDataset, get_worker_info
from torch.utils.data._utils import worker
from torch.utils.data.dataloader import (
    _BaseDataLoaderIter,
    _DatasetKind,
    _InfiniteConstantSampler,
    _MultiProcessingDataLoaderIter,
    _SingleProcessDataLoaderIter,
)

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

# Forking is quick. The other start methods are in test_dataloader_processes.py.
forked_loader = partial(data.DataLoader, multiprocessing_context="fork", pin_memory=True)


@pytest.fixture
def rows():
    return torch.arange(30.0, device="npu:1").view(10, 3)


def to_device(batches):
    return [batch.to("npu:1", non_blocking=True) for batch in batches]


class Stream(IterableDataset):
    """Yields its rows: all of them, or in a worker the share of that worker."""

    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        info = get_worker_info()
        return iter(self.rows if info is None else self.rows[info.id :: info.num_workers])


class TestInProcess:
    @pytest.mark.parametrize("batch_size", [None, 1, 4])
    def test_order(self, batch_size, rows):
        batches = [batch for (batch,) in data.DataLoader(TensorDataset(rows), batch_size)]
        assert_close(batches, rows.unbind() if batch_size is None else rows.split(batch_size))

    def test_shuffling_gives_the_order_of_the_cpu(self, rows):
        def epoch(rows):
            generator = torch.Generator().manual_seed(3)
            return list(data.DataLoader(rows, 4, shuffle=True, generator=generator))

        assert_close(epoch(rows), to_device(epoch(rows.cpu())))

    def test_iterator(self, rows):
        batches = iter(data.DataLoader(rows, 4, drop_last=True))
        assert type(batches) is _SingleProcessDataLoaderIter
        assert_close([next(batches), next(batches)], rows[:8].split(4))
        assert next(batches, None) is None

    def test_base_iterator_drives_a_subclass(self, rows):
        class Reversing(_BaseDataLoaderIter):
            def _next_data(self):
                return self._dataset[self._next_index()].flip(0)

        loader = data.DataLoader(rows, 4)
        batches = Reversing(loader)
        assert len(batches) == 3
        assert_close(list(batches), [batch.flip(0) for batch in rows.split(4)])
        with pytest.raises(NotImplementedError):
            next(_BaseDataLoaderIter(loader))

    def test_pin_memory_reaches_into_containers(self, rows):
        samples = [{"x": (row, "name")} for row in rows.cpu()]
        (batch,) = data.DataLoader(samples, 10, pin_memory=True)
        assert batch["x"][0].is_pinned()
        assert_close(to_device(batch["x"][:1]), [rows])

    def test_device_batch_cannot_be_pinned(self, rows):
        with pytest.raises(RuntimeError, match="only dense CPU tensors can be pinned"):
            next(iter(data.DataLoader(rows, pin_memory=True)))

    def test_map_fetcher(self, rows):
        fetcher = _DatasetKind.create_fetcher(_DatasetKind.Map, rows, True, torch.stack, False)
        assert_close(fetcher.fetch([7, 2]), rows[[7, 2]])

    @pytest.mark.parametrize("drop_last", [True, False])
    def test_iterable_fetcher(self, drop_last, rows):
        kind = _DatasetKind.Iterable
        fetcher = _DatasetKind.create_fetcher(kind, Stream(rows), True, torch.stack, drop_last)
        assert_close(fetcher.fetch([None] * 6), rows[:6])
        if not drop_last:
            assert_close(fetcher.fetch([None] * 6), rows[6:])
        with pytest.raises(StopIteration):
            fetcher.fetch([None] * 6)

    def test_iterable_dataset_is_sampled_with_endless_none(self, rows):
        loader = data.DataLoader(Stream(rows), 4)
        assert type(loader.sampler) is _InfiniteConstantSampler
        assert list(itertools.islice(_InfiniteConstantSampler(), 1000)) == [None] * 1000
        assert_close(list(loader), rows.split(4))

    def test_more_samples_than_the_reported_length_warn(self, rows):
        class Understated(Stream):
            def __len__(self):
                return 9

        loader = data.DataLoader(Understated(rows), None)
        assert len(loader) == 9
        with pytest.warns(UserWarning, match="was reported to be 9"):
            assert_close(list(loader), rows.unbind())


class TestWithWorkers:
    @pytest.mark.parametrize("workers", [1, 3])
    def test_iterator_keeps_the_order_and_shuts_down(self, workers, rows):
        batches = iter(forked_loader(rows.cpu(), 2, num_workers=workers))
        assert type(batches) is _MultiProcessingDataLoaderIter
        assert_close(to_device(batches), rows.split(2))
        assert [process.exitcode for process in batches._workers] == [0] * workers
        assert not batches._pin_memory_thread.is_alive()

    def test_abandoned_iterator_shuts_down(self, rows):
        batches = iter(forked_loader(rows.cpu(), 2, num_workers=1))
        assert_close(to_device([next(batches)]), [rows[:2]])
        (process,) = batches._workers
        del batches
        assert process.exitcode == 0

    def test_workers_run_out_of_an_iterable_dataset_one_by_one(self, rows):
        batches = iter(forked_loader(Stream(rows.cpu()), None, num_workers=3))
        assert_close(to_device(batches), rows.unbind())
        assert [process.exitcode for process in batches._workers] == [0, 0, 0]

    def test_worker_info(self, rows):
        def describe(batch):
            info = get_worker_info()
            assert type(info) is worker.WorkerInfo
            assert info.seed == torch.initial_seed()
            with pytest.raises(dataclasses.FrozenInstanceError):
                info.id = 5
            return torch.tensor([info.id, info.num_workers, len(info.dataset), info.seed - info.id])

        batches = iter(forked_loader(rows.cpu(), 5, num_workers=2, collate_fn=describe))
        expected = [[i, 2, 10, batches._base_seed] for i in range(2)]
        assert torch.stack(to_device(batches)).tolist() == expected
        assert get_worker_info() is None

    def test_worker_info_holds_a_device_dataset(self, rows):
        info = worker.WorkerInfo(id=1, num_workers=2, seed=3, dataset=TensorDataset(rows))
        assert_close(info.dataset[info.id], (rows[1],))

    def test_persistent_workers_keep_their_dataset_between_epochs(self, rows):
        class Ageing(Stream):
            def __iter__(self):
                self.rows = self.rows + 1
                return iter(self.rows)

        dataset = Ageing(rows.cpu())
        loader = forked_loader(dataset, 10, num_workers=1, persistent_workers=True)
        first = to_device(loader)
        dataset.rows = None
        second = to_device(loader)
        loader._iterator._shutdown_workers()
        assert_close(second, [first[0] + 1])
        assert_close(first, [rows + 1])

    def test_messages_of_a_worker(self, rows):
        """Talks to a worker without an iterator between: an epoch, its end, and a restart."""
        context = multiprocessing.get_context("fork")
        requests, replies, done = context.Queue(), context.Queue(), context.Event()
        process = context.Process(
            target=worker._worker_loop,
            kwargs={
                "dataset_kind": _DatasetKind.Iterable,
                "dataset": Stream(rows.cpu()),
                "index_queue": requests,
                "data_queue": replies,
                "done_event": done,
                "auto_collation": True,
                "collate_fn": torch.stack,
                "drop_last": False,
                "base_seed": 0,
                "init_fn": None,
                "worker_id": 1,
                "num_workers": 2,
                "persistent_workers": True,
                "shared_seed": None,
            },
        )
        process.start()

        def ask(message):
            requests.put(message)
            return replies.get(timeout=60)

        for _ in range(2):
            assert_close(to_device(ask((0, [None] * 5))[1:]), [rows[1::2]])
            assert ask((1, [None])) == (1, worker._IterableDatasetStopIteration(worker_id=1))
            assert ask(worker._ResumeIteration(seed=7)) == (worker._ResumeIteration(seed=7), None)
        done.set()
        requests.put(None)
        process.join()
        assert process.exitcode == 0
