"""What the forward pass and the replay share: each intercepts saved tensors and regions."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ContextDecorator, ExitStack
from functools import partial
from typing import Any

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import CheckpointError

from foothill._compat.autograd import current_pack_hook
from foothill.checkpoint import _selective
from foothill.checkpoint._eager import eager
from foothill.checkpoint._hooks import call_with_hooks
from foothill.checkpoint._options import Context
from foothill.checkpoint._tape import Region
from foothill.checkpoint._tree import Args, Kwargs


class _ThreadState(threading.local):
    """The pass that runs on this thread. Each sets it itself, so backward may use any thread."""

    def __init__(self) -> None:
        self.current: Pass | None = None
        self.recomputing = False


_thread = _ThreadState()


def is_recomputing() -> bool:
    """Whether the calling code is being replayed by `checkpoint`."""
    return _thread.recomputing


def call_region(function: Callable[..., Any], save_output: bool, args: Args, kwargs: Kwargs) -> Any:
    """Hand a call of an excluded region to the running pass, or just make it if there is none."""
    current = _thread.current
    if current is None:
        return function(*args, **kwargs)
    return current.intercept(function, save_output, args, kwargs)


class Pass(ABC):
    """One run of a checkpointed function."""

    recomputing = False

    def __init__(self, unpack: Callable[[Any], Tensor]) -> None:
        self._unpack = unpack
        self._policies: list[TorchDispatchMode] = []

    @abstractmethod
    def pack(self, tensor: Tensor) -> Any:
        """Take a tensor that code outside the regions saves, and return what `unpack` gets."""

    @abstractmethod
    def region(self, region: Region, args: Args, kwargs: Kwargs) -> Any:
        """Produce the result of a call of an excluded region."""

    def run(self, function: Callable[[], Any], contexts: list[Context]) -> Any:
        """Call `function` with this as the running pass and, within that, under `contexts`."""
        outer = _thread.current, _thread.recomputing
        try:
            _thread.current, _thread.recomputing = self, self.recomputing or outer[1]
            body = partial(self._run_under, contexts, function) if contexts else function
            return call_with_hooks(self.pack, self._unpack, body)
        finally:
            _thread.current, _thread.recomputing = outer
            # The graph keeps this object alive, and must not keep a policy's cache with it.
            self._policies = []

    def _run_under(self, contexts: list[Context], function: Callable[[], Any]) -> Any:
        with ExitStack() as stack:
            self._enter(contexts, stack)
            return function()
        raise CheckpointError(
            "A context of context_fn suppressed an exception, so the checkpointed function "
            "has no result."
        )

    def _enter(self, contexts: list[Context], stack: ExitStack) -> None:
        enclosing = len(_selective.active_policies())
        for context in contexts:
            # A @contextmanager can be entered once, and a retained graph is replayed many times.
            stack.enter_context(
                context._recreate_cm() if isinstance(context, ContextDecorator) else context
            )
        self._policies = _selective.active_policies()[enclosing:]
        for policy in self._policies:
            _selective.make_repeatable(policy, stack)

    @eager
    def intercept(
        self, function: Callable[..., Any], save_output: bool, args: Args, kwargs: Kwargs
    ) -> Any:
        """Treat a call as an excluded region, if this pass decides what is saved there."""
        # Under other hooks (another region's, or a PyTorch checkpoint's) their owner decides
        # what is saved, and the call is ordinary code.
        if getattr(current_pack_hook(), "__self__", None) is not self:
            return function(*args, **kwargs)
        region = Region.of(function, save_output)
        if not self._policies:
            return self.region(region, args, kwargs)
        with _selective.suspended(self._policies):
            return self.region(region, args, kwargs)
