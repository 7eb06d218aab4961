"""Wrappers that change how a module or function is called, and stay out of sight otherwise.

A wrapper holds its target in one place only, and hands it to a `Runner` at each call. So whatever
replaces, copies or replicates the target is also what runs.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any

from torch import Tensor, nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import ActivationWrapper

from foothill.checkpoint._eager import eager
from foothill.checkpoint._runners import Checkpointed, Excluded, Runner
from foothill.checkpoint._tape import name_of


def wrap(target: Callable[..., Any], runner: Runner) -> Callable[..., Any]:
    """Return a stand-in for `target` that sends each call through `runner`."""
    if isinstance(target, nn.Module):
        return Wrapper(target, runner)
    if not inspect.isfunction(target) or _is_global(target):
        return CallableWrapper(target, runner)

    # A method, a lambda or a function that is being decorated has no state to copy, and could not
    # be pickled along. It stays a real function, for the tools that look at its code.
    @functools.wraps(target, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return runner(target, args, kwargs)

    return wrapper


def _is_global(value: Any) -> bool:
    """Whether its module holds it under its own name, which is how pickle finds a function."""
    module = sys.modules.get(getattr(value, "__module__", ""))
    return getattr(module, getattr(value, "__qualname__", ""), None) is value


class CallableWrapper:
    """Wraps a bound method or other callable, and is copied and pickled together with it.

    A closure would be copied by reference, so a model's copy would run the original's method.
    """

    __wrapped__: Callable[..., Any]

    def __init__(self, target: Callable[..., Any], runner: Runner) -> None:
        functools.update_wrapper(self, target, updated=())
        self._runner = runner

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._runner(self.__wrapped__, args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        """As an attribute of a class, it is a method."""
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        if _is_global(self):  # It took the place of its target, as in `f = checkpoint_wrapper(f)`.
            return self.__wrapped__.__qualname__
        return CallableWrapper, (self.__wrapped__, self._runner)

    def __repr__(self) -> str:
        return f"{self._runner.title}({name_of(self.__wrapped__)})"


class Wrapper(ActivationWrapper):
    """Wraps a module. Pickled models name this class, so it must keep its name and its place.

    The base class hides the wrapper from state dicts, and is known to FSDP and to distributed
    checkpoints. This class also hides it from the parameter names of the model around it.
    """

    _runner: Runner

    @eager
    def __init__(self, wrapped: nn.Module, runner: Runner) -> None:
        super().__init__(wrapped)  # type: ignore[no-untyped-call]
        self.__dict__["_runner"] = runner

    @property
    def __wrapped__(self) -> nn.Module:
        wrapped: nn.Module = self._checkpoint_wrapped_module
        return wrapped

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call the module that the wrapper holds now."""
        return self._runner(self._checkpoint_wrapped_module, args, kwargs)

    def named_modules(
        self, memo: set[nn.Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, nn.Module]]:
        """Yield the wrapper, the wrapped module under the same name, and any other children."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if name == "_checkpoint_wrapped_module":
                path = prefix
            else:
                path = f"{prefix}.{name}" if prefix else name
            if child is not None:
                yield from child.named_modules(memo, path, remove_duplicate)

    def __getattr__(self, name: str) -> Any:
        # With the module's __deepcopy__, a copy would lose the wrapper. With the marks of a
        # compiled module, Dynamo would take the wrapper for one.
        if name.startswith(("__", "_torchdynamo", "get_compiler_config")):
            raise AttributeError(name)
        if "_modules" not in self.__dict__:  # A copy or replica that has no state yet.
            raise AttributeError(name)
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        """Write an attribute where it would be read from."""
        if not self._belongs_to_wrapped(name):
            super().__setattr__(name, value)
        elif name in self.__wrapped__._parameters and isinstance(value, Tensor):
            # torch.func.functional_call puts plain tensors in the place of parameters.
            self.__wrapped__._parameters[name] = value  # type: ignore[assignment]
        else:
            setattr(self.__wrapped__, name, value)

    def _belongs_to_wrapped(self, name: str) -> bool:
        if not self.__dict__.get("_modules") or hasattr(type(self), name):
            return False
        own = self.__dict__, self._modules, self._parameters, self._buffers
        return not any(name in names for names in own) and hasattr(self.__wrapped__, name)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (
            "_invoke" in state
        ):  # Pickled by 0.1.0, as a partial whose last argument has the options.
            options = state.pop("_invoke").args[-1]
            is_region = state.pop("_title") == Excluded.title
            state["_runner"] = Excluded(options.save_output) if is_region else Checkpointed(options)
        super().__setstate__(state)  # type: ignore[no-untyped-call]

    def __len__(self) -> int:
        return len(self.__wrapped__)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return bool(self.__wrapped__)

    def __repr__(self) -> str:
        return f"{self._runner.title}({self.__wrapped__!r})"
