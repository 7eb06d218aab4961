"""Collation of samples that hold npu tensors."""

from collections import OrderedDict, UserDict, UserList, namedtuple

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils.data import DataLoader, default_collate
from torch.utils.data._utils.collate import collate, default_collate_fn_map

Sample = namedtuple("Sample", "features label")


@pytest.fixture
def rows():
    return torch.arange(6.0, device="npu:1").view(2, 3)


@pytest.mark.parametrize("dtype", [torch.int64, torch.float16, torch.float64, torch.bool])
def test_tensors_keep_their_device_and_dtype(dtype, rows):
    assert_close(default_collate(list(rows.to(dtype))), rows.to(dtype))


def test_python_values_beside_device_tensors_stay_on_the_host(rows):
    features, *numbers, names = default_collate([(row, 1, 2.0, True, "a") for row in rows])
    assert_close(features, rows)
    assert [(column.dtype, column.device.type) for column in numbers] == [
        (torch.int64, "cpu"),
        (torch.float64, "cpu"),
        (torch.bool, "cpu"),
    ]
    assert names == ("a", "a")


@pytest.mark.parametrize(
    "container",
    [
        lambda x: {"x": x},
        lambda x: OrderedDict(x=x),
        lambda x: UserDict(x=x),
        lambda x: [x, x],
        lambda x: UserList([x]),
        lambda x: Sample(x, x),
    ],
)
def test_containers_keep_their_type(container, rows):
    batch = default_collate([container(row) for row in rows])
    assert type(batch) is type(container(rows))
    assert_close(batch, container(rows))


def test_collate_with_a_table_of_its_own(rows):
    table = {**default_collate_fn_map, torch.Tensor: lambda batch, **_: torch.cat(batch)}
    batch = collate([{"x": row, "n": 1} for row in rows], collate_fn_map=table)
    assert_close(batch, {"x": rows.flatten(), "n": torch.tensor([1, 1])})


@pytest.mark.parametrize("array", [np.array([object()]), np.array([["a", "b"]])])
def test_numpy_objects_and_strings_are_refused(array, rows):
    with pytest.raises(TypeError, match="batch must contain tensors"):
        default_collate([(row, array) for row in rows])


def test_samples_from_two_devices_are_refused(rows):
    with pytest.raises(RuntimeError, match="same device"):
        default_collate([rows[0], rows[1].cpu()])


@pytest.mark.parametrize("workers", [0, 1])
def test_only_a_worker_collates_into_shared_memory(workers, rows):
    def collate_and_look(samples):
        batch = default_collate(samples)
        return batch, batch.is_shared()

    context = "fork" if workers else None
    ((batch, shared),) = DataLoader(
        rows.cpu(),
        2,
        num_workers=workers,
        collate_fn=collate_and_look,
        multiprocessing_context=context,
    )
    assert shared == bool(workers)
    assert_close(batch.to("npu:1"), rows)
