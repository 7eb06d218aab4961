import os

import pytest
import torch


@pytest.mark.parametrize("number", range(4))
def test_has_one_card(number):
    print("card", os.environ["ASCEND_RT_VISIBLE_DEVICES"])
    assert torch.npu.device_count() == 1
    assert torch.ones(2, device="cuda").sum() == 2
