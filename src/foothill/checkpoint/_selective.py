"""Make PyTorch's selective checkpointing agree with excluded regions and repeated replays.

Its two dispatch modes match operators of the forward pass and of the replay by counting them.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch.utils._python_dispatch import (
    TorchDispatchMode,
    _get_current_dispatch_mode_stack,
    _pop_mode,
    _push_mode,
)
from torch.utils.checkpoint import _CachedTorchDispatchMode, _CachingTorchDispatchMode

from foothill._compat.autograd import bypass_saved_tensor_hooks


def active_policies() -> list[TorchDispatchMode]:
    """The selective-checkpoint modes that are active on this thread, outermost first."""
    return [
        mode
        for mode in _get_current_dispatch_mode_stack()
        if isinstance(mode, _CachingTorchDispatchMode | _CachedTorchDispatchMode)
    ]


def make_repeatable(mode: TorchDispatchMode, stack: ExitStack) -> None:
    """Until `stack` closes, keep the mode's counts and cache valid for any number of replays."""
    # Autocast would cast a weight only in the pass that does not find it cached.
    stack.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
    torch.set_autocast_cache_enabled(False)
    bypass_saved_tensor_hooks(mode)  # The innermost ones are the checkpoint's own.
    # A replay uses up the cache, so it gets a copy.
    if isinstance(mode, _CachedTorchDispatchMode):
        stack.callback(setattr, mode, "storage", mode.storage)
        mode.storage = {operator: calls.copy() for operator, calls in mode.storage.items()}


@contextmanager
def suspended(policies: list[TorchDispatchMode]) -> Iterator[None]:
    """Hide operators from `policies`, and from no other mode.

    A region's operators run in the forward pass only. Were they counted, the replay would be
    handed the results of the wrong operators.
    """
    modes = _get_current_dispatch_mode_stack()
    _replace_modes([mode for mode in modes if mode not in policies])
    try:
        yield
    finally:
        _replace_modes(modes)


def _replace_modes(modes: list[TorchDispatchMode]) -> None:
    for _ in _get_current_dispatch_mode_stack():
        _pop_mode()
    for mode in modes:
        _push_mode(mode)
