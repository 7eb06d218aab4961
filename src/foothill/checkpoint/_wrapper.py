"""A module that changes how another is called, and stays out of sight otherwise."""

from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor, nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import ActivationWrapper

from foothill.checkpoint._eager import eager
from foothill.checkpoint._tree import Args, Kwargs

Invoke = Callable[[Args, Kwargs], Any]


class Wrapper(ActivationWrapper):
    """Calls `invoke` in place of `wrapped`.

    The base class hides the wrapper from state dicts, and is known to FSDP and to distributed
    checkpoints. This class also hides it from the parameter names of the model around it.
    """

    _invoke: Invoke
    _title: str

    @eager
    def __init__(self, wrapped: nn.Module, invoke: Invoke, title: str) -> None:
        super().__init__(wrapped)  # type: ignore[no-untyped-call]
        self.__dict__.update(_invoke=invoke, _title=title)

    @property
    def __wrapped__(self) -> nn.Module:
        wrapped: nn.Module = self._checkpoint_wrapped_module
        return wrapped

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._invoke(args, kwargs)

    def named_modules(
        self, memo: set[nn.Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, nn.Module]]:
        """Yield the wrapper and then the wrapped module, both under the same name."""
        memo = set() if memo is None else memo
        if self not in memo:
            if remove_duplicate:
                memo.add(self)
            yield prefix, self
            yield from self.__wrapped__.named_modules(memo, prefix, remove_duplicate)

    def __getattr__(self, name: str) -> Any:
        # With the module's __deepcopy__, a copy would lose the wrapper. With the marks of a
        # compiled module, Dynamo would take the wrapper for one.
        if name.startswith(("__", "_torchdynamo", "get_compiler_config")):
            raise AttributeError(name)
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        """Write an attribute where it would be read from."""
        is_own = not self._modules or name in self.__dict__ or hasattr(type(self), name)
        if is_own or not hasattr(self.__wrapped__, name):
            super().__setattr__(name, value)
        elif name in self.__wrapped__._parameters and isinstance(value, Tensor):
            # torch.func.functional_call puts plain tensors in the place of parameters.
            self.__wrapped__._parameters[name] = value  # type: ignore[assignment]
        else:
            setattr(self.__wrapped__, name, value)

    def __len__(self) -> int:
        return len(self.__wrapped__)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return bool(self.__wrapped__)

    def __repr__(self) -> str:
        return f"{self._title}({self.__wrapped__!r})"
