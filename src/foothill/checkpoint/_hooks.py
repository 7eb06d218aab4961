"""Saved-tensor hooks that Ctrl-C cannot leave in place."""

from collections.abc import Callable
from typing import Any, TypeVar

from torch import Tensor
from torch._C import _autograd

_Result = TypeVar("_Result")


def call_with_hooks(
    pack: Callable[[Tensor], Any], unpack: Callable[[Any], Tensor], function: Callable[[], _Result]
) -> _Result:
    """Call `function` with these saved-tensor hooks.

    `saved_tensors_hooks` does the same, but an interrupt within its Python methods would keep the
    hooks for good, and so break every later backward of a notebook.
    """
    if not _autograd._saved_tensors_hooks_is_enabled():  # type: ignore[attr-defined]
        raise RuntimeError(_autograd._saved_tensors_hooks_get_disabled_error_message())
    try:
        _autograd._push_saved_tensors_default_hooks(pack, unpack)
        return function()
    finally:
        _autograd._pop_saved_tensors_default_hooks()
