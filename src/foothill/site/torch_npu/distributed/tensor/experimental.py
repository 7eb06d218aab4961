from torch.distributed.tensor.experimental import context_parallel

__all__ = ["context_parallel"]
