import pytest
import torch


def test_passes():
    assert torch.ones(2, device="npu").sum() == 2


def test_fails():
    assert torch.ones(2, device="npu").sum() == 3


@pytest.mark.skip(reason="not today")
def test_skips():
    pass
