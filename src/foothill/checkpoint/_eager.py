"""Keep Dynamo out of this package, whose bookkeeping is not worth tracing and cannot be traced."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from torch._C._dynamo.eval_frame import _FrameAction, _FrameExecStrategy, set_code_exec_strategy

from foothill._compat.dynamo import disable_compiler

Function = TypeVar("Function", bound=Callable[..., Any])


def eager(function: Function) -> Function:
    """Mark a function that user code calls. Compiled code breaks its graph there."""
    reason = "foothill.checkpoint runs eagerly, between compiled graphs"
    return cast(Function, disable_compiler(function, reason))


def eager_hook(function: Function) -> Function:
    """Mark a function that only autograd calls, perhaps during a graph break.

    Hooks run three times for each saved tensor, so the mark is on the code and adds no call.
    """
    strategy = _FrameExecStrategy(_FrameAction.SKIP, _FrameAction.SKIP)
    set_code_exec_strategy(function.__code__, strategy)
    return function
