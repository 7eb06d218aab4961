"""A side stream scales a batch while the main stream sums it. Pass --fixed for the cure."""

import sys

import torch
import torch_npu

main, side = torch_npu.npu.current_stream(), torch_npu.npu.Stream()
batch = torch.ones(1024, device="npu")

side.wait_stream(main)
with torch_npu.npu.stream(side):
    batch.mul_(2)

if "--fixed" in sys.argv:
    main.wait_stream(side)
print(batch.sum().item())
