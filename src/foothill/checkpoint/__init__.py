"""Activation checkpointing with excluded regions, in pure Python and for any device.

`checkpoint` runs a function again during backward instead of keeping its activations. A region
wrapped in `checkpoint_exclude_wrapper` is left out of that replay. See docs/checkpointing.md.
"""

from torch.utils.checkpoint import CheckpointError, CheckpointPolicy

from foothill.checkpoint._api import checkpoint, checkpoint_exclude_wrapper, checkpoint_wrapper
from foothill.checkpoint._pass import is_recomputing

__all__ = [
    "CheckpointError",
    "CheckpointPolicy",
    "checkpoint",
    "checkpoint_exclude_wrapper",
    "checkpoint_wrapper",
    "is_recomputing",
]
