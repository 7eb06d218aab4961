import torch
from torch import nn
from foothill.checkpoint import checkpoint_exclude_wrapper, checkpoint_wrapper

block = checkpoint_wrapper(
    nn.Sequential(
        nn.RMSNorm(64),  # recomputed
        checkpoint_exclude_wrapper(nn.Linear(64, 64)),  # runs once
        nn.SiLU(),  # recomputed
    )
)
block(torch.randn(8, 64)).sum().backward()
print(list(block.state_dict()))  # ['0.weight', '1.weight', '1.bias']

import torch
from foothill.checkpoint import checkpoint, checkpoint_exclude_wrapper

project = checkpoint_exclude_wrapper(torch.nn.Linear(64, 256), save_output=False)
squash = checkpoint_exclude_wrapper(torch.tanh)
checkpoint(lambda x: squash(project(x)).sin(), torch.randn(8, 64)).sum().backward()
