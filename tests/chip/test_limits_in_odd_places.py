"""The chip's rules where another layer stands between them and the user's code."""

import copy
import os

import pytest
import torch

import foothill


def test_inductor_trains_a_convolution():
    on_cpu = torch.nn.Conv2d(3, 4, 3)
    on_card = copy.deepcopy(on_cpu).npu()
    x = torch.randn(2, 3, 5, 5)
    result, expected = torch.compile(on_card)(x.npu()), on_cpu(x)
    result.backward(torch.ones_like(result))
    expected.backward(torch.ones_like(expected))
    assert result.is_contiguous()
    torch.testing.assert_close(result.cpu(), expected)
    torch.testing.assert_close(on_card.weight.grad.cpu(), on_cpu.weight.grad)


def test_a_place_whose_name_is_not_utf8_can_be_allowed():
    file = os.fsdecode(b"/my code/caf\xe9.py")
    code = compile("x @ x", file, "eval")
    x = torch.eye(2, dtype=torch.float64).npu()
    with pytest.raises(foothill.LimitError):
        eval(code)
    with foothill.allow(at=file):
        assert torch.equal(eval(code), x)
