"""What becomes `torch_npu.testing`: the base class and helpers that the vendor's tests import."""

from typing import Any

import torch

npu: Any = torch.get_device_module("npu")
