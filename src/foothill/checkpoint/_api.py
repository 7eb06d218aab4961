"""The public functions."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

from torch import nn

from foothill.checkpoint._options import (
    ContextFn,
    Options,
    PolicyFn,
    require_bool,
    require_callable,
)
from foothill.checkpoint._runners import Checkpointed, Excluded
from foothill.checkpoint._wrapper import wrap

Result = TypeVar("Result")


def checkpoint(
    function: Callable[..., Result],
    *args: Any,
    swap_inputs: bool = False,
    policy_fn: PolicyFn | None = None,
    context_fn: ContextFn | None = None,
    early_stop: bool = True,
    preserve_rng_state: bool = True,
    use_reentrant: bool | None = False,
    **kwargs: Any,
) -> Result:
    """Call `function(*args, **kwargs)`, and recompute its activations in backward.

    Args:
        function: A module or callable that does the same each time it is given the same inputs.
        swap_inputs: Let the inputs wait for the replay in pinned host memory.
        policy_fn: Chooses operators outside the excluded regions whose results are kept, as for
            `torch.utils.checkpoint.create_selective_checkpoint_contexts`.
        context_fn: Returns two context managers, for the forward pass and for the replay.
        early_stop: End the replay as soon as backward has all it needs.
        preserve_rng_state: Replay with the random state of the forward pass.
        use_reentrant: Must be false. Accepted for callers written for PyTorch's `checkpoint`.

    Raises:
        ValueError: An option is invalid.
        CheckpointError: Here or in backward, if a replay could not give the right gradients.
    """
    require_callable("function", function)
    options = Options(
        swap_inputs, policy_fn, context_fn, early_stop, preserve_rng_state, use_reentrant
    )
    result: Result = Checkpointed(options)(function, args, kwargs)
    return result


@overload
def checkpoint_wrapper(module: nn.Module, **checkpoint_kwargs: Any) -> nn.Module: ...
@overload
def checkpoint_wrapper(
    module: Callable[..., Result], **checkpoint_kwargs: Any
) -> Callable[..., Result]: ...
def checkpoint_wrapper(module: Callable[..., Any], **checkpoint_kwargs: Any) -> Callable[..., Any]:
    """Wrap a module or callable so that each call goes through `checkpoint`, with these options.

    A module gives a module with the same attributes, parameter names and state dict.
    """
    require_callable("module", module)
    return wrap(module, Checkpointed(Options(**checkpoint_kwargs)))


@overload
def checkpoint_exclude_wrapper(module: nn.Module, *, save_output: bool = True) -> nn.Module: ...
@overload
def checkpoint_exclude_wrapper(
    module: Callable[..., Result], *, save_output: bool = True
) -> Callable[..., Result]: ...
def checkpoint_exclude_wrapper(
    module: Callable[..., Any], *, save_output: bool = True
) -> Callable[..., Any]:
    """Wrap a module or callable as a region that `checkpoint` runs once and never replays.

    The region keeps what it saves for backward, except for its inputs, which the replay supplies.
    Outside a checkpoint the wrapper just calls through.

    Args:
        module: The region. A module gives a module with the same attributes, parameter names and
            state dict.
        save_output: Keep the output for the replay. Turn it off if the output goes only to other
            excluded regions; recomputed code that then touches it raises `CheckpointError`.
    """
    require_callable("module", module)
    require_bool("save_output", save_output)
    return wrap(module, Excluded(save_output))


# Models that 0.1.0 pickled refer to this name. `Wrapper.__setstate__` drops the reference.
_checkpoint = Checkpointed
