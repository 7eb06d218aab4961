"""Sparse COO tensors on the device, against the CPU."""

import copy

import pytest
import torch

import foothill

pytestmark = pytest.mark.filterwarnings("ignore:Sparse invariant checks")


@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.SparseAdam, torch.optim.Adagrad])
def test_an_embedding_with_sparse_gradients_trains(kind):
    on_cpu = torch.nn.Embedding(10, 4, sparse=True)
    on_card = copy.deepcopy(on_cpu).npu()
    for model in (on_cpu, on_card):
        optimizer = kind(model.parameters(), lr=0.1)
        for words in ([1, 2, 1], [3, 1]):
            model(torch.tensor(words, device=model.weight.device)).square().sum().backward()
            optimizer.step()
    assert on_card.weight.grad.is_sparse
    torch.testing.assert_close(on_card.weight, on_cpu.weight, check_device=False)


@pytest.mark.parametrize(
    "op",
    [
        lambda x: x.coalesce().values(),
        lambda x: (x * x + x).t(),
        lambda x: (-x / 2).abs().half(),
        lambda x: torch.ones(3, 3, device=x.device) + x,
    ],
)
def test_an_op_gives_what_the_cpu_does(op):
    sparse = torch.sparse_coo_tensor([[0, 2, 0], [1, 2, 1]], [1.0, -2, 4], (3, 3))
    result = op(sparse.npu())
    assert result.is_npu and result.cpu().to_dense().equal(op(sparse).to_dense())


def test_an_op_that_the_card_lacks_is_refused_in_its_words():
    sparse = torch.eye(2).to_sparse().npu()
    with pytest.raises(RuntimeError, match="'aten::addmm' is not currently supported on the NPU"):
        torch.addmm(sparse.to_dense(), sparse, sparse.to_dense())


def test_a_sparse_tensor_on_the_host_does_not_mix_with_the_cards():
    with pytest.raises(RuntimeError, match="Expected all tensors to be on the same device"):
        torch.eye(2).npu() + torch.eye(2).to_sparse()


def test_a_race_on_the_values_is_found():
    sparse = torch.eye(2).to_sparse().npu()
    torch.npu.synchronize()
    sparse.neg_()
    with pytest.raises(foothill.RaceError), torch.npu.stream(torch.npu.Stream()):
        sparse.abs()
    torch.npu.synchronize()
