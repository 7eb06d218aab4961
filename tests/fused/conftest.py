import pytest
import torch

from foothill import _C


@pytest.fixture(autouse=True)
def chip_limits():
    """These tests run under the default limits, so each also shows that there is no false alarm."""
    torch.manual_seed(0)
    _C.set_limit_mode("error")
    yield
    _C.set_limit_mode("off")
    torch.npu.synchronize()
