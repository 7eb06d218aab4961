"""A call that is to be made again, and where its inputs wait in the meantime."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor

from foothill._compat.autograd import save_tensor
from foothill.checkpoint._options import Context
from foothill.checkpoint._parameters import active_substitutions
from foothill.checkpoint._swapping import Uploads, swap_out
from foothill.checkpoint._tree import Args, FlatTree, Kwargs, argument_leaves

_Fetch = Callable[[Uploads], Tensor]


class SavedCall:
    """A function with its arguments, and the contexts and parameters to call it with."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: Args,
        kwargs: Kwargs,
        swap_inputs: bool,
        contexts: list[Context],
    ) -> None:
        self.contexts = contexts
        self.substitutions = active_substitutions()
        self._function = function
        self._positional, self._keywords = len(args), tuple(kwargs)
        leaves = argument_leaves(args, kwargs) if swap_inputs else []
        swapped = swap_out(leaf for leaf in leaves if isinstance(leaf, Tensor))

        def store(tensor: Tensor) -> _Fetch:
            return swapped[id(tensor)].fetch if id(tensor) in swapped else _hold(tensor)

        self._values = FlatTree((*args, *kwargs.values()), store)

    def bind(self) -> Callable[[], object]:
        """Fetch the arguments, and return the function with them bound."""
        uploads: Uploads = {}
        values = self._values.rebuild(lambda fetch: fetch(uploads))
        kwargs = dict(zip(self._keywords, values[self._positional :], strict=True))
        return partial(self._function, *values[: self._positional], **kwargs)


def _hold(tensor: Tensor) -> _Fetch:
    """Save an input as autograd would, so that an enclosing checkpoint or offload hook sees it."""
    if tensor.is_inference():
        return lambda _: tensor
    unpack = save_tensor(tensor)
    return lambda _: unpack()
