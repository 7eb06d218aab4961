"""`nn.DataParallel` over two cards, against the same model on the CPU."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.parallel import comm


@pytest.mark.parametrize("source", ["cpu", "npu"])
@pytest.mark.parametrize("rows", [1, 5])
def test_outputs_and_gradients(source, rows):
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(3, 4), nn.Tanh()), torch.randn(rows, 3)
    parallel = nn.DataParallel(copy.deepcopy(model).npu())
    cards = set()
    parallel.module[1].register_forward_hook(lambda _, __, y: cards.add(y.device.index))
    actual, expected = parallel(x.to(source)), model(x)
    actual.sum().backward()
    expected.sum().backward()
    assert (actual.device, len(cards)) == (torch.device("npu:0"), min(rows, 2))
    torch.testing.assert_close(actual.cpu(), expected)
    torch.testing.assert_close(parallel.module[0].weight.grad.cpu(), model[0].weight.grad)


def test_the_copies_on_their_own():
    x = torch.arange(5.0)
    parts = comm.scatter(x, [0, 1], [1, 4])
    assert [(part.device.index, len(part)) for part in parts] == [(0, 1), (1, 4)]
    assert comm.gather(parts, destination="cpu").equal(x)
    comm.scatter(-x, out=parts)
    assert comm.gather(parts, out=torch.empty(5)).equal(-x)
    copies = comm.broadcast(x, [0, 1])
    comm.broadcast(x * 2, out=copies)
    assert comm.reduce_add(copies, 1).cpu().equal(x * 4)
