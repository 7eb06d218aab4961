import pytest
import torch

needs_npu = pytest.mark.skipif(not hasattr(torch, "npu"), reason="no NPU")


@needs_npu
def test_matmul_matches_the_cpu():
    x = torch.randn(8, 8)
    torch.testing.assert_close((x.npu() @ x.npu()).cpu(), x @ x)
