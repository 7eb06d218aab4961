import warnings

import pytest
import torch


@pytest.fixture
def set_level():
    """Sets the process's deterministic level, without its warnings, until the test ends."""

    def set_quietly(level):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.npu.set_deterministic_level(level)

    yield set_quietly
    set_quietly(0)


@pytest.fixture(autouse=True)
def fresh_start():
    torch.compiler.reset()
    yield
    torch.npu.synchronize()
