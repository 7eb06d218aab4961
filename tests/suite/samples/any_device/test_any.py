import torch


def test_written_for_cuda():
    assert (torch.ones(2, device="cuda") + 1).is_meta


def test_on_the_host():
    assert torch.ones(2).sum() == 2
