import torch


def test_linear():
    assert torch.nn.Linear(2, 3).cuda()(torch.ones(2).cuda()).shape == (3,)


def test_wrong():
    assert torch.ones(2).cuda().sum() == 3
