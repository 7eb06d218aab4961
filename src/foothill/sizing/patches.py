"""What a dry run changes in Python."""

from __future__ import annotations

import atexit
import sys
from typing import Any

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from foothill._compat import patches
from foothill.sizing import checkpoints
from foothill.sizing.recorder import Recorder

PATCHES = patches.Group("a dry run starts")

_recorder = Recorder()


def start(journal_folder: str) -> None:
    """Makes this process a dry run's, which writes its answer in that folder."""
    is_first = not _recorder.folder
    _recorder.folder = journal_folder
    if is_first:
        PATCHES.apply()
        sys.addaudithook(checkpoints.protect_earlier_checkpoints)
        atexit.register(_recorder.finish)


@PATCHES.add(
    "torch.optim.optimizer._global_optimizer_pre_hooks",
    "torch.optim.optimizer._global_optimizer_post_hooks",
)
def _follow_optimizer_steps() -> None:
    """An optimizer tells which tensors are gradients and state, and where a step ends."""
    register_optimizer_step_pre_hook(_recorder.before_step)
    register_optimizer_step_post_hook(_recorder.after_step)


@PATCHES.add("torch.save", "torch.serialization.save")
def _save_no_stand_ins() -> None:
    """Values that were not computed must not pass for a checkpoint."""
    torch.save = torch.serialization.save = checkpoints.guard_torch_save(torch.serialization.save)


@PATCHES.add("safetensors.torch.save", "safetensors.torch.save_file", after="safetensors.torch")
def _save_no_stand_ins_as_safetensors(module: Any) -> None:
    """Nor for one in the format that transformers writes."""
    checkpoints.guard_safetensors(module)


@PATCHES.add("numpy.save*", after="numpy")
def _save_no_stand_ins_as_arrays(module: Any) -> None:
    """Nor for one in NumPy's formats."""
    for name in ("save", "savez", "savez_compressed"):
        setattr(module, name, checkpoints.guard_numpy_save(getattr(module, name)))


@PATCHES.add("torch.load", "torch.serialization.load")
def _map_checkpoints() -> None:
    """Reading a checkpoint whole would take as much of the host's memory as the model has."""
    load = checkpoints.map_instead_of_reading(torch.serialization.load)
    torch.load = torch.serialization.load = load
