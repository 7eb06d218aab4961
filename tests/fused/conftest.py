import pytest
import torch
import torch.distributed as dist
from fused_cases import definition_of

from foothill import _C


@pytest.fixture(autouse=True)
def chip_limits():
    """These tests run under the default limits, so each also shows that there is no false alarm."""
    torch.manual_seed(0)
    _C.set_limit_mode("error")
    yield
    _C.set_limit_mode("off")
    torch.npu.synchronize()


@pytest.fixture(autouse=True)
def process_group(request, monkeypatch):
    """Gives a group of one rank to a test whose parameter `row` is for an op with a collective."""
    row = request.node.callspec.params.get("row") if hasattr(request.node, "callspec") else None
    if row is None or not definition_of(row).has_collective:
        yield
        return
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("hccl", store=dist.HashStore(), rank=0, world_size=1)
    yield
    dist.destroy_process_group()


@pytest.fixture
def compiler():
    torch.compiler.reset()
    yield
    torch.compiler.reset()
