"""The two ways to call a wrapped target. Pickled models name these classes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch

from foothill.checkpoint._eager import eager
from foothill.checkpoint._frame import run_checkpointed
from foothill.checkpoint._options import Options
from foothill.checkpoint._pass import call_region
from foothill.checkpoint._tree import Args, Kwargs


@dataclass
class Checkpointed:
    """Calls a target under a checkpoint with these options."""

    title: ClassVar[str] = "checkpoint_wrapper"
    options: Options

    def __call__(self, target: Callable[..., Any], args: Args, kwargs: Kwargs) -> Any:
        # A TorchScript trace holds operators only, and would record the bookkeeping among them.
        tracing = torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
        if tracing or not torch.is_grad_enabled():
            return target(*args, **kwargs)
        return _checkpoint_eagerly(
            target, self.options, args, kwargs, torch.compiler.is_compiling()
        )


@dataclass
class Excluded:
    """Calls a target as a region that the enclosing checkpoint does not replay."""

    title: ClassVar[str] = "checkpoint_exclude_wrapper"
    save_output: bool

    def __call__(self, target: Callable[..., Any], args: Args, kwargs: Kwargs) -> Any:
        return call_region(target, self.save_output, args, kwargs)


Runner = Checkpointed | Excluded


@eager
def _checkpoint_eagerly(
    function: Callable[..., Any], options: Options, args: Args, kwargs: Kwargs, compiled: bool
) -> Any:
    # Raised out here, because Dynamo answers an exception in traced code by running it eagerly.
    if compiled and (options.swap_inputs or options.context_fn is not None):
        raise ValueError("swap_inputs and context_fn are not supported under torch.compile")
    return run_checkpointed(function, options, args, kwargs)
