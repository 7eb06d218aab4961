"""The comparisons of `torch_npu.testing`: each must be able to fail."""

import numpy as np
import pytest
import torch

from foothill.testing import common_utils, testcase

NAN, INF = float("nan"), float("inf")


def npu(*values, dtype=None):
    return torch.tensor(values, dtype=dtype, device="npu")


def holds(method, *arguments):
    try:
        getattr(testcase.TestCase(), method)(*arguments)
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize(
    ("x", "y", "dtype", "close"),
    [
        ([1.0], [1.00005], torch.float32, True),
        ([1.0], [1.0005], torch.float32, False),
        ([1000.0], [1000.05], torch.float32, True),
        ([1.0], [1.001], torch.float16, True),
        ([1.0], [1.01], torch.float16, False),
        ([NAN, INF], [NAN, INF], torch.float32, True),
        ([NAN], [1.0], torch.float32, False),
        ([INF], [1.0], torch.float32, False),
        ([1.0], [1.0, 1.0], torch.float32, False),
        ([True], [False], torch.bool, False),
        ([1.0] * 20_000, [2.0] + [1.0] * 19_999, torch.float32, True),
    ],
)
def test_assert_rtol_equal(x, y, dtype, close):
    x, y = npu(*x, dtype=dtype), torch.tensor(y, dtype=dtype)
    assert holds("assertRtolEqual", x, y) == close
    assert holds("assertRtolEqual", x.cpu().numpy(), y.numpy()) == close


def test_assert_equal():
    assert holds("assertEqual", {"a": [npu(1.0), 2]}, {"a": [torch.ones(1), 2.000001]})
    assert holds("assertEqual", npu(1.0), npu(1.05), 0.1)
    assert not holds("assertEqual", {"a": [npu(1.0)]}, {"a": [npu(1.05)]})
    assert not holds("assertEqual", npu(2**60), npu(2**60 + 1))
    assert not holds("assertEqual", npu(1.5), npu(1))
    assert not holds("assertEqual", "a", "b")
    assert holds("assertNotEqual", npu(1.0), npu(2.0))
    assert not holds("assertNotEqual", npu(1.0), npu(1.0))


def test_inputs_are_the_same_on_both_sides():
    for host, card in (
        common_utils.create_common_tensor([np.float16, 2, (3, 4)], 1, 2),
        common_utils.create_dtype_tensor((3, 4), torch.int32, no_zero=True),
    ):
        assert (host.device.type, card.device.type, host.shape) == ("cpu", "npu", (3, 4))
        assert torch.equal(host, card.cpu())
        assert host.all()
