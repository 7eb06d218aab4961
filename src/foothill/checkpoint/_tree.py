"""Nested arguments and results, taken apart into tensors and the structure around them."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from torch import Tensor
from torch.utils import _pytree as pytree

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Stored = TypeVar("Stored")


def argument_leaves(args: Args, kwargs: Kwargs) -> list[Any]:
    """Flatten the arguments of a call. Bare tensors skip pytree, which is slow."""
    leaves = []
    for value in (*args, *kwargs.values()):
        if isinstance(value, Tensor):
            leaves.append(value)
        else:
            leaves.extend(pytree.tree_leaves(value))
    return leaves


class Snapshot(Generic[Stored]):
    """A nested value whose tensors were each handed to `store`, and can be put back.

    A tensor that occurs twice is stored once and comes back as one object, because code such as
    `MultiheadAttention` picks its operators by `query is key`.
    """

    __slots__ = ("_leaves", "_places", "_spec", "_stored")

    def __init__(self, value: Any, store: Callable[[Tensor], Stored]) -> None:
        self._leaves: list[Any]
        self._spec: pytree.TreeSpec | None
        if isinstance(value, Tensor):
            self._leaves, self._spec = [value], None
        else:
            self._leaves, self._spec = pytree.tree_flatten(value)
        self._places: dict[int, int] = {}
        self._stored: dict[int, Stored] = {}
        for index, leaf in enumerate(self._leaves):
            if isinstance(leaf, Tensor):
                key = self._places[index] = id(leaf)
                if key not in self._stored:
                    self._stored[key] = store(leaf)
        for index in self._places:
            self._leaves[index] = None

    def other_leaves(self) -> list[Any]:
        """The leaves that are not tensors. They are held by reference."""
        return [leaf for leaf in self._leaves if leaf is not None]

    def rebuild(self, load: Callable[[Stored], Tensor]) -> Any:
        """Return the value in new containers, with each tensor supplied by `load`."""
        tensors = {key: load(stored) for key, stored in self._stored.items()}
        leaves = self._leaves.copy()
        for index, key in self._places.items():
            leaves[index] = tensors[key]
        return leaves[0] if self._spec is None else self._spec.unflatten(leaves)
