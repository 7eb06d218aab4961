"""Keeps a replay on the parameters that its forward pass used.

`torch.func.functional_call` puts other tensors into a module for one call, and has taken them out
again by the time of backward. A replay would then compute with the module's own.
"""

import inspect
from collections.abc import Iterable
from contextlib import ExitStack
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils import stateless

_FUNCTIONAL_CALL = stateless._functional_call.__code__


class Substitution(NamedTuple):
    """The tensors that one `functional_call` has put into a module."""

    module: nn.Module
    tensors: dict[str, Tensor]
    tie_weights: bool


def active_substitutions() -> list[Substitution]:
    """Those of each `functional_call` that this thread is inside, outermost first.

    PyTorch keeps no record of them, so they are read from the call stack. Comparing a module's
    tensors before and after would not do: a plain function does not say which modules it uses,
    and FSDP exchanges parameters between forward and backward on purpose.
    """
    found = []
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code is _FUNCTIONAL_CALL:
            given = frame.f_locals
            tensors = dict(given["parameters_and_buffers"])
            found.append(Substitution(given["module"], tensors, given["tie_weights"]))
        frame = frame.f_back
    return found[::-1]


def substitute_again(substitutions: Iterable[Substitution], stack: ExitStack) -> None:
    """Put the tensors back into their modules until `stack` closes."""
    for module, tensors, tie_weights in substitutions:
        # A copy, because PyTorch writes into it the tensors that the module ends up with.
        stack.enter_context(stateless._reparametrize_module(module, dict(tensors), tie_weights))


def was_replaced(original: Tensor | None, was_plain: bool, parameter: Tensor) -> bool:
    """Whether a replay that saves `parameter` is sure to differ from its forward pass.

    That pass saved another tensor in its place: `original`, or None if it has been freed since.
    `was_plain` says that it was of type `Tensor`, and so no parameter.
    Offloading hooks load the same values into a new parameter at each call, which is harmless.
    """
    if original is None:
        return was_plain
    if not (_is_readable(original) and _is_readable(parameter)):
        return False
    if (original.shape, original.device) != (parameter.shape, parameter.device):
        return False
    return not torch.equal(original, parameter)


def _is_readable(tensor: Tensor) -> bool:
    """Sharding frees the storage of a tensor that lives on."""
    ordinary = type(tensor) in (Tensor, nn.Parameter) and tensor.layout is torch.strided
    return ordinary and not tensor.is_meta and tensor.untyped_storage().nbytes() > 0
