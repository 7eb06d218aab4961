# Importing torch_npu.testing has pointed PyTorch's own class at the device.
from torch.testing._internal.common_fsdp import FSDPTest as FSDPNPUTest

__all__ = ["FSDPNPUTest"]
