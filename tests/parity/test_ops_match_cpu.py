"""Every entry of PyTorch's OpInfo database, against the CPU.

The quick test takes a few samples in float32 and in one more dtype. The slow one takes them all.
"""

import itertools
import zlib

import pytest
import torch
from parity import assert_same, drew_random_numbers, gradients, is_dense, moved, tensors
from parity_exceptions import FAILING_OPS, comparison
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_map

pytestmark = pytest.mark.filterwarnings("ignore")

QUICK_SAMPLES = 6
REPLAYED_SAMPLES = 3


def dtypes_of(op):
    return sorted(op.supported_dtypes("cpu"), key=str)


def samples_of(op, dtype):
    differentiable = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    for sample in op.sample_inputs("cpu", dtype, requires_grad=differentiable):
        arguments = (sample.input, sample.args, sample.kwargs)
        if is_dense(arguments):
            yield arguments


def functional(op, first, rest, keywords):
    return op(first, *rest, **keywords)


def backward(op, first, rest, keywords):
    return gradients(op(first, *rest, **keywords), (first, rest, keywords))


@torch.no_grad()
def in_place(op, first, rest, keywords):
    op.inplace_variant(first, *rest, **keywords)
    return first


@torch.no_grad()
def into_out(op, first, rest, keywords):
    result = op(first, *rest, **keywords)
    out = tree_map(lambda tensor: tensor.new_empty(0), result)
    op(first, *rest, **keywords, out=out if isinstance(out, torch.Tensor | list) else tuple(out))
    return out


def variants_of(op):
    yield functional
    if op.supports_autograd:
        yield backward
    if op.inplace_variant is not None:
        yield in_place
    if op.supports_out:
        yield into_out


def check(op, dtypes, limit):
    compared = 0
    for dtype, variant in itertools.product(dtypes, variants_of(op)):
        for arguments in itertools.islice(samples_of(op, dtype), limit):
            try:
                expected = variant(op, *moved(arguments, "cpu"))
            except Exception:
                continue  # Not every sample suits every variant, on the CPU either.
            if not is_dense(expected):
                continue
            torch.npu.manual_seed(0)
            actual = variant(op, *on_device(op, arguments))
            if op.has_nondeterministic_output or drew_random_numbers():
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


def on_device(op, arguments):
    first, rest, keywords = moved(arguments, "npu")
    if op.name == "tensor_split":  # PyTorch wants the indices on the host, for any device.
        rest = arguments[1]
    if not tensors(arguments) and op.is_factory_function:
        keywords = keywords | {"device": "npu"}
    return first, rest, keywords


def entry(op):
    reason = FAILING_OPS.get(op.full_name)
    marks = [pytest.mark.xfail(reason=reason, strict=True)] if reason else []
    return pytest.param(op, id=op.full_name, marks=marks)


ENTRIES = [entry(op) for op in op_db]


@pytest.mark.parametrize("op", ENTRIES)
def test_some_samples(op):
    dtypes = dtypes_of(op)
    others = [dtype for dtype in dtypes if dtype != torch.float32]
    chosen = [dtype for dtype in dtypes if dtype == torch.float32]
    if others:
        chosen.append(others[zlib.crc32(op.full_name.encode()) % len(others)])
    check(op, chosen, QUICK_SAMPLES)


def replayed(op, arguments):
    """The op's results from a replay. Its inputs hold zeros while it is captured."""
    fixed = on_device(op, arguments)
    storages = [tensor.untyped_storage() for tensor in tensors(fixed) if tensor.is_npu]
    contents = [storage.clone() for storage in storages]
    for storage in storages:
        storage.fill_(0)
    graph = torch.npu.NPUGraph()
    with torch.no_grad(), torch.npu.graph(graph):
        results = functional(op, *fixed)
    for storage, content in zip(storages, contents, strict=True):
        storage.copy_(content)
    graph.replay()
    return results


@pytest.mark.parametrize("op", ENTRIES)
def test_a_replay_gives_what_eager_gives(op):
    if torch.float32 not in dtypes_of(op) or op.has_nondeterministic_output:
        pytest.skip("nothing to compare in float32")
    for arguments in itertools.islice(samples_of(op, torch.float32), REPLAYED_SAMPLES):
        torch.npu.manual_seed(0)
        with torch.no_grad():
            expected = functional(op, *on_device(op, arguments))
        torch.npu.manual_seed(0)
        try:
            actual = replayed(op, arguments)
        except RuntimeError as error:
            if "107027" not in str(error):
                raise
            pytest.skip("the host has to wait for it, so it cannot be captured")
        exact = {} if comparison(op.full_name, torch.float32) == "close" else {"rtol": 0, "atol": 0}
        torch.testing.assert_close(actual, expected, equal_nan=True, **exact)


@pytest.mark.slow
@pytest.mark.parametrize("op", ENTRIES)
def test_every_sample_in_every_dtype(op):
    check(op, dtypes_of(op), None)
