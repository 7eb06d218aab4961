import torch
from torch_npu.contrib import transfer_to_npu

assert torch.ones(2, device="cuda").device.type == "npu"
