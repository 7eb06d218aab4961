"""A training loop as it might come from a CUDA machine, with "cuda" replaced by "npu".

It has five things to fix. See them all in one run:

    foothill run --limits warn --races warn --report out.html -- python examples/port.py
"""

import torch
import torch_npu  # noqa: F401
from torch import nn

model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.GELU(), nn.Flatten(), nn.Linear(16 * 30 * 30, 10))
model.to("npu")
optimizer = torch.optim.AdamW(model.parameters())
loader = torch.npu.Stream()
mixing = torch.eye(10, dtype=torch.float64).npu()

for step in range(20):
    with torch.npu.stream(loader):
        images = torch.randn(32 + 16 * step, 3, 32, 32, device="npu")
    images = images.contiguous(memory_format=torch.channels_last)
    targets = torch.rand(len(images), 10, dtype=torch.float64, device="npu") @ mixing
    loss = nn.functional.huber_loss(model(images), targets.float())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {step}: loss {loss.item():.3f}")
