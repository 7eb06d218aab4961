"""Nested arguments and results, taken apart into tensors and the structure around them."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, Generic, TypeVar

from torch import Tensor
from torch.utils import _pytree as pytree

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Stored = TypeVar("Stored")


def _flatten(values: Iterable[Any]) -> tuple[list[Any], list[pytree.TreeSpec | None]]:
    """Return all leaves, and each value's structure. Bare tensors skip pytree, which is slow."""
    leaves: list[Any] = []
    specs: list[pytree.TreeSpec | None] = []
    for value in values:
        nested, spec = ([value], None) if isinstance(value, Tensor) else pytree.tree_flatten(value)
        leaves += nested
        specs.append(spec)
    return leaves, specs


def argument_leaves(args: Args, kwargs: Kwargs) -> list[Any]:
    """The arguments of a call with all nesting taken out, positional ones first."""
    return _flatten((*args, *kwargs.values()))[0]


class FlatTree(Generic[Stored]):
    """Nested values whose tensors were each handed to `store`, and can be put back.

    A tensor that occurs twice is stored once and comes back as one object, because code such as
    `MultiheadAttention` picks its operators by `query is key`.
    """

    __slots__ = ("_leaves", "_places", "_specs", "_stored")

    def __init__(self, values: Iterable[Any], store: Callable[[Tensor], Stored]) -> None:
        self._leaves, self._specs = _flatten(values)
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

    def rebuild(self, load: Callable[[Stored], Tensor]) -> list[Any]:
        """Return the values in new containers, with each tensor supplied by `load`."""
        tensors = {key: load(stored) for key, stored in self._stored.items()}
        leaves = self._leaves.copy()
        for index, key in self._places.items():
            leaves[index] = tensors[key]
        rest = iter(leaves)
        return [
            next(rest) if spec is None else spec.unflatten(islice(rest, spec.num_leaves))
            for spec in self._specs
        ]
