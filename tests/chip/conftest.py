import pytest
import torch

from foothill import _C


@pytest.fixture(autouse=True)
def limits():
    """The limits are errors in these tests, unless one calls this with another mode."""
    _C.set_limit_mode("error")
    yield _C.set_limit_mode
    _C.set_limit_mode("off")
    torch.npu.synchronize()
