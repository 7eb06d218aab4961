"""A module that changes how another is called, and stays out of sight otherwise."""

from collections.abc import Callable, Iterator
from typing import Any

from torch import nn

from foothill.checkpoint._eager import eager
from foothill.checkpoint._tree import Args, Kwargs

Invoke = Callable[[Args, Kwargs], Any]

# The tables that `nn.Module` reads and writes directly, in itself and in its children.
_SHARED = (
    "_parameters",
    "_buffers",
    "_non_persistent_buffers_set",
    "_modules",
    "_state_dict_pre_hooks",
    "_state_dict_hooks",
    "_load_state_dict_pre_hooks",
    "_load_state_dict_post_hooks",
)


class Wrapper(nn.Module):
    """Takes the place of `wrapped` in the module tree, instead of becoming its parent.

    The two share their parameters, buffers and children. So no name gains a prefix, whether it is
    asked of the wrapper or of a model around it. Only forward and backward hooks are its own.
    """

    __wrapped__: nn.Module
    _invoke: Invoke
    _title: str

    @eager
    def __init__(self, wrapped: nn.Module, invoke: Invoke, title: str) -> None:
        super().__init__()
        del self.__dict__["training"]
        self.__dict__.update({name: getattr(wrapped, name) for name in _SHARED})
        self.__dict__.update(__wrapped__=wrapped, _invoke=invoke, _title=title)

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._invoke(args, kwargs)

    def __getattr__(self, name: str) -> Any:
        # A borrowed __deepcopy__, for one, would return a copy without the wrapper.
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__ or hasattr(Wrapper, name):
            object.__setattr__(self, name, value)
        else:
            setattr(self.__wrapped__, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.__wrapped__, name)

    def __getitem__(self, key: Any) -> Any:
        return self.__wrapped__[key]  # type: ignore[index]

    def __len__(self) -> int:
        return len(self.__wrapped__)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return bool(self.__wrapped__)

    def __repr__(self) -> str:
        return f"{self._title}({self.__wrapped__!r})"

    def named_modules(self, *args: Any, **kwargs: Any) -> Iterator[tuple[str, nn.Module]]:
        yield from self.__wrapped__.named_modules(*args, **kwargs)

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__.state_dict(*args, **kwargs)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self.__wrapped__._load_from_state_dict(*args, **kwargs)

    def train(self, mode: bool = True) -> "Wrapper":
        self.__wrapped__.train(mode)
        return self

    def apply(self, fn: Callable[[nn.Module], None]) -> "Wrapper":
        self.__wrapped__.apply(fn)
        return self

    def _apply(self, *args: Any, **kwargs: Any) -> "Wrapper":
        self.__wrapped__._apply(*args, **kwargs)
        return self
