"""Calls that the card takes and the CPU refuses, beside those of test_half_precision.py."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close


def test_one_hot_of_int32_gives_int32(reported):
    classes = torch.tensor([2, 0, 1])
    assert_close(F.one_hot(classes.int().npu()).cpu(), F.one_hot(classes).int())
    assert "not portable" in reported()


@pytest.mark.parametrize("softmax", [torch._softmax, torch._log_softmax])
def test_a_softmax_from_half_to_float(softmax):
    x, weights = torch.randn(3, 5).half(), torch.randn(3, 5)
    wide, on_card = x.float().requires_grad_(), x.npu().requires_grad_()
    expected, result = softmax(wide, 1, False), softmax(on_card, 1, True)
    assert_close(result.cpu(), expected, rtol=0, atol=0)
    expected.backward(weights)
    result.backward(weights.npu())
    assert_close(on_card.grad.cpu(), wide.grad.half(), rtol=0, atol=0)


def test_a_float32_lstm_cell_takes_float16():
    cell, x = torch.nn.LSTMCell(4, 3), torch.rand(2, 4).half()
    on_card = copy.deepcopy(cell).npu()
    expected, results = cell(x.float()), on_card(x.npu())
    assert_close([each.cpu() for each in results], [e.half() for e in expected], atol=4e-3, rtol=0)
    expected[0].sum().backward()
    results[0].sum().backward()
    assert_close(on_card.weight_ih.grad.cpu(), cell.weight_ih.grad, atol=1e-2, rtol=0)


def test_renorm_counts_with_p_zero():
    x = torch.tensor([[1.0, 0, 3], [0, 0, 5]])
    assert_close(x.npu().renorm(0, 0, 1).cpu(), x / torch.tensor([[2], [1]]))


@pytest.mark.parametrize("dtype", [torch.uint16, torch.uint32, torch.uint64])
def test_wide_unsigned_numbers_can_be_moved(dtype):
    most = torch.iinfo(dtype).max
    x = torch.tensor([[1, most], [3, 4]], dtype=dtype).npu()
    index = torch.tensor([[1], [0]]).npu()
    results = [x.gather(1, index), x.take(index), x.triu(), x.tril()]
    expected = [[[most], [3]], [[most], [1]], [[1, most], [0, 4]], [[1, 0], [3, 4]]]
    assert [each.tolist() for each in results] == expected
    assert {each.dtype for each in results} == {dtype}


def test_bools_and_integers_in_ops_for_floats():
    flags = torch.tensor([[True, False, False]])
    assert F.pad(flags.npu(), (0, 2), "reflect").tolist() == [[True, False, False, False, True]]
    assert_close(torch.tensor([3, -7]).npu().frac().cpu(), torch.tensor([0, 0]))


def test_ctc_loss_and_qr_in_float16():
    def ctc(x):
        return F.ctc_loss(x, torch.tensor([[1, 2]], device=x.device), [5], [2], reduction="sum")

    x = torch.randn(5, 1, 3).log_softmax(2).half()
    assert_close(ctc(x.npu()).cpu(), ctc(x.float()).half())
    assert_close(torch.linalg.qr(x[:, 0].npu()).R.cpu(), torch.linalg.qr(x[:, 0].float()).R.half())


def test_the_gradient_of_a_rounded_maximum_distance_is_not_lost():
    x = torch.tensor([[1.0, 0]]).half().npu().requires_grad_()
    torch.cdist(x, torch.tensor([[-1e-4, 0]]).half().npu(), torch.inf).backward()
    assert x.grad.tolist() == [[1, 0]]


@pytest.mark.parametrize("in_place", ["", "_"])
def test_foreach_kernels_round_as_the_cards_in_float16(in_place):
    a, b, c = (torch.rand(3, 40) * 9 + 1).half()
    x, y, z = a.numpy(), b.numpy(), c.numpy()
    third = x.dtype.type(1 / 3)
    for name, others, factor, expected in [
        ("add", [b], {"alpha": 1 / 3}, (x + y.astype("f") * third).astype("e")),
        ("sub", [b], {"alpha": 1 / 3}, x - y * third),
        ("addcmul", [b, c], {"value": 0.75}, (x + y.astype("f") * z * 0.75).astype("e")),
        ("addcdiv", [b, c], {"scalars": [1 / 3]}, x + y / z * third),
    ]:
        first = a.npu()
        op = getattr(torch, f"_foreach_{name}{in_place}")
        (result,) = op([first], *([each.npu()] for each in others), **factor)
        assert result.tolist() == expected.tolist()
        assert (first._version > a.npu()._version) == bool(in_place)


def test_a_tensor_on_the_cpu_is_written_through_indices_on_the_card():
    target = torch.zeros(2, 3)
    target[:, torch.tensor([2, 0]).npu()] = torch.tensor([5.0, 7.0])
    target.index_put_((torch.tensor([1, 1]).npu(),), torch.tensor(1.0), accumulate=True)
    assert target.tolist() == [[7, 0, 5], [9, 2, 7]]


@pytest.mark.parametrize("backend", [None, "npu"])
@pytest.mark.parametrize("batches", [(1, 3), (3, 1)])
def test_bmm_broadcasts_a_batch_of_one(batches, backend, limits, reported):
    on_cpu = [torch.randn(batch, 4, 4, requires_grad=True) for batch in batches]
    on_card = [each.detach().npu().requires_grad_() for each in on_cpu]
    torch.compiler.reset()
    product = (torch.compile(torch.bmm, backend=backend) if backend else torch.bmm)(*on_card)
    expected = torch.matmul(*on_cpu)
    torch.testing.assert_close(
        (product, torch.autograd.grad(product.sum(), on_card)),
        (expected, torch.autograd.grad(expected.sum(), on_cpu)),
        check_device=False,
    )
    assert "broadcasts a batch of one" in reported()
    limits("off")
    with pytest.raises(RuntimeError, match="batch2 tensor"):
        torch.bmm(*on_card)
