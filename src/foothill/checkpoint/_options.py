"""The options of a checkpoint, and their checks."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from torch.utils.checkpoint import create_selective_checkpoint_contexts

Context = AbstractContextManager[Any]
ContextFn = Callable[[], tuple[Context, Context]]
PolicyFn = Callable[..., Any] | list[Any]


def require_bool(name: str, value: object) -> None:
    """Raise ValueError unless the argument `name` is a bool."""
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be a bool, got {type(value).__name__}")


def require_callable(name: str, value: object) -> None:
    """Raise ValueError unless the argument `name` can be called."""
    if not callable(value):
        raise ValueError(f"{name} must be an nn.Module or a callable, got {type(value).__name__}")


@dataclass
class Options:
    """The keyword arguments that `checkpoint` and `checkpoint_wrapper` share. Pickles name it."""

    swap_inputs: bool = False
    policy_fn: PolicyFn | None = None
    context_fn: ContextFn | None = None
    early_stop: bool = True
    preserve_rng_state: bool = True
    use_reentrant: bool | None = False

    def __post_init__(self) -> None:
        require_bool("swap_inputs", self.swap_inputs)
        require_bool("early_stop", self.early_stop)
        require_bool("preserve_rng_state", self.preserve_rng_state)
        if self.use_reentrant:
            raise ValueError("use_reentrant=True is not supported: this checkpoint never reenters")
        if self.context_fn is not None and not callable(self.context_fn):
            raise ValueError(f"context_fn must be a callable, got {type(self.context_fn).__name__}")
        policy = self.policy_fn
        if policy is not None and not callable(policy) and not isinstance(policy, list):
            raise ValueError(
                f"policy_fn must be a callable or a list of operators, got {type(policy).__name__}"
            )

    def make_contexts(self) -> tuple[list[Context], list[Context]]:
        """Return the contexts of the forward pass and those of the replay, outermost first."""
        pairs = []
        if self.policy_fn is not None:
            pairs.append(create_selective_checkpoint_contexts(self.policy_fn))
        if self.context_fn is not None:
            pair = self.context_fn()
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise ValueError(f"context_fn must return two context managers, got {pair!r}")
            pairs.append(pair)
        return [forward for forward, _ in pairs], [replay for _, replay in pairs]
