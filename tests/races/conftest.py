import pytest
import torch


@pytest.fixture(autouse=True)
def idle_cards():
    """No test inherits unfinished work, or cached blocks, from another."""
    torch.npu.empty_cache()
    yield
    torch.npu.empty_cache()


@pytest.fixture
def main():
    return torch.npu.current_stream()


@pytest.fixture
def side():
    return torch.npu.Stream()
