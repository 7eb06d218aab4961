import torch.distributed.tensor  # noqa: F401  Importing it registers the vendor's ops with it.

from torch_npu.distributed.tensor import experimental as experimental
