import torch
import torch_npu

x = torch.zeros(4, device="npu")
graph = torch.npu.NPUGraph()
with torch.npu.graph(graph):
    y = (x + 1).square()

x.fill_(2)
graph.replay()
assert y.tolist() == [9, 9, 9, 9]

from torch_npu.npu.npugraph_ex import scope

rows, weight = torch.randn(100, 256, device="npu"), torch.randn(256, 64, device="npu")
with scope.deterministic(3):
    assert torch.equal((rows @ weight)[:1], rows[:1] @ weight)
