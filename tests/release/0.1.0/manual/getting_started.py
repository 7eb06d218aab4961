import torch
import torch_npu

model = torch.nn.Linear(16, 1).npu()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
x = torch.randn(64, 16, device="npu")
for _ in range(50):
    loss = (model(x) - x[:, :1]).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
print(torch_npu.npu.get_device_name(), loss.item())

wide = torch.ones(2, 2, dtype=torch.float64, device="npu")
try:
    wide @ wide
except RuntimeError as error:
    assert "not implemented for DT_DOUBLE" in str(error)
