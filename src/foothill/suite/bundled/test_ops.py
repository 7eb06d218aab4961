"""Every entry of PyTorch's OpInfo database, against the CPU.

It takes a few samples in float32 and in one more dtype, or with `--slow` all of them in all.
"""

import itertools
import random
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pytest
import torch
from torch.testing._internal.common_device_type import onlyCUDA
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_map

from foothill._base import options
from foothill._compat.pytorch_tests import has_nondeterministic_output
from foothill.suite.bundled.inexact import comparison
from foothill.suite.bundled.parity import (
    DEVICE,
    SETTINGS,
    assert_same,
    drew_random_numbers,
    gradients,
    is_dense,
    moved,
    seed,
    tensors,
)

QUICK_SAMPLES = 6
REPLAYED_SAMPLES = 3
SAMPLE_SEED = 1234  # As in PyTorch's own tests.
MODULE: Any = getattr(torch, DEVICE, None)
GRAPH: Any = getattr(MODULE, f"{DEVICE.upper()}Graph", None)
ON_CANN = DEVICE == "npu" and options.resolve().driver == "cann"
# How a device refuses to make the host wait during a capture.
WAITING = "107027" if DEVICE == "npu" else "captur"


def dtypes_of(op: Any) -> list[torch.dtype]:
    """The dtypes that the CPU supports, in a fixed order."""
    return sorted(op.supported_dtypes("cpu"), key=str)


def samples_of(op: Any, dtype: torch.dtype, limit: int | None) -> list[Any]:
    """Up to `limit` dense samples. `op.sample_inputs` is avoided: it inspects the stack, slowly."""
    differentiable = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    found: list[Any] = []
    seed_the_host()
    try:
        for sample in op.sample_inputs_func(op, "cpu", dtype, differentiable):
            if is_dense(arguments := (sample.input, sample.args, sample.kwargs)):
                found.append(arguments)
            if len(found) == limit:
                break
            seed_the_host()
    except (AssertionError, RuntimeError):
        if onlyCUDA not in op.decorators:  # Such an entry may ask a GPU which samples to make.
            raise
    return found


def seed_the_host() -> None:
    """Seeds every generator that makes samples."""
    for set_seed in (torch.default_generator.manual_seed, random.seed, np.random.seed):
        set_seed(SAMPLE_SEED)


def functional(op: Any, first: Any, rest: Any, keywords: Any) -> Any:
    """Calls the op."""
    return op(first, *rest, **keywords)


def backward(op: Any, first: Any, rest: Any, keywords: Any) -> Any:
    """Calls the op, and returns the gradients of its inputs."""
    return gradients(op(first, *rest, **keywords), (first, rest, keywords))


@torch.no_grad()
def in_place(op: Any, first: Any, rest: Any, keywords: Any) -> Any:
    """Calls the op's in-place variant."""
    op.inplace_variant(first, *rest, **keywords)
    return first


@torch.no_grad()
def into_out(op: Any, first: Any, rest: Any, keywords: Any) -> Any:
    """Calls the op with empty tensors as `out`."""
    result = op(first, *rest, **keywords)
    out = tree_map(lambda tensor: tensor.new_empty(0), result)
    op(first, *rest, **keywords, out=out if isinstance(out, torch.Tensor | list) else tuple(out))
    return out


def variants_of(op: Any) -> Iterator[Callable[..., Any]]:
    """The ways of calling that the op supports."""
    yield functional
    if op.supports_autograd:
        yield backward
    if op.inplace_variant is not None:
        yield in_place
    if op.supports_out:
        yield into_out


def chosen_dtypes(op: Any) -> list[torch.dtype]:
    """float32 and one other that the op's name picks, or with `--slow` all of them."""
    dtypes = dtypes_of(op)
    others = [dtype for dtype in dtypes if dtype != torch.float32]
    if SETTINGS.slow or not others:
        return dtypes
    other = others[zlib.crc32(op.full_name.encode()) % len(others)]
    return [dtype for dtype in dtypes if dtype in (torch.float32, other)]


for_each_op = pytest.mark.parametrize("op", op_db, ids=lambda op: op.full_name)


@for_each_op
def test_matches_the_cpu(op: Any) -> None:
    dtypes, limit = chosen_dtypes(op), None if SETTINGS.slow else QUICK_SAMPLES
    compared = 0
    for dtype in dtypes:
        for variant, arguments in itertools.product(variants_of(op), samples_of(op, dtype, limit)):
            try:
                expected = variant(op, *moved(arguments, "cpu"))
            except Exception:
                continue  # Not every sample suits every variant, on the CPU either.
            if not is_dense(expected):
                continue
            seed()
            actual = variant(op, *on_device(op, arguments))
            if has_nondeterministic_output(op) or drew_random_numbers():
                values = None
            else:
                values = comparison(op.full_name, dtype)
            try:
                assert_same(actual, expected, values)
            except AssertionError as error:
                raise AssertionError(f"{variant.__name__}, {dtype}: {error}") from error
            compared += 1
    if compared == 0:
        pytest.skip("the entry has no dense sample that runs on the CPU")


def on_device(op: Any, arguments: Any) -> Any:
    """A sample's arguments, moved to the device."""
    first, rest, keywords = moved(arguments, DEVICE)
    if op.name == "tensor_split":  # PyTorch wants the indices on the host, for any device.
        rest = arguments[1]
    if not tensors(arguments) and op.is_factory_function:
        keywords = keywords | {"device": DEVICE}
    return first, rest, keywords


def replayed(op: Any, arguments: Any) -> Any:
    """The op's results from a replay. Its inputs hold zeros while it is captured."""
    fixed = on_device(op, arguments)
    storages: list[Any] = [
        tensor.untyped_storage() for tensor in tensors(fixed) if tensor.device.type == DEVICE
    ]
    contents = [storage.clone() for storage in storages]
    for storage in storages:
        storage.fill_(0)
    graph = GRAPH()
    with torch.no_grad(), MODULE.graph(graph):
        results = functional(op, *fixed)
    for storage, content in zip(storages, contents, strict=True):
        storage.copy_(content)
    graph.replay()
    return results


@pytest.mark.skipif(GRAPH is None, reason="the device has no graphs")
@pytest.mark.skipif(ON_CANN, reason="capturing a graph needs the emulator")
@for_each_op
def test_a_replay_gives_what_eager_gives(op: Any) -> None:
    if torch.float32 not in dtypes_of(op) or has_nondeterministic_output(op):
        pytest.skip("nothing to compare in float32")
    samples = samples_of(op, torch.float32, REPLAYED_SAMPLES)
    if not samples or op.name.startswith("jiterator"):
        pytest.skip("the entry has no dense sample that runs on the CPU")
    for arguments in samples:
        seed()
        with torch.no_grad():
            expected = functional(op, *on_device(op, arguments))
        # With the seed that the op's wrapper may have set, since a capture refuses another.
        MODULE.manual_seed(MODULE.initial_seed())
        try:
            actual = replayed(op, arguments)
        except RuntimeError as error:
            if WAITING not in str(error):
                raise
            pytest.skip("the host has to wait for it, so it cannot be captured")
        exact: Any = (
            {} if comparison(op.full_name, torch.float32) == "close" else {"rtol": 0, "atol": 0}
        )
        torch.testing.assert_close(actual, expected, equal_nan=True, **exact)
