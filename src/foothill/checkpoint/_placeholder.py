"""What the replay gets in place of an output that `save_output=False` dropped."""

from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils.checkpoint import CheckpointError


class Placeholder(Tensor):
    """A zero-element tensor that can be passed along, and raises on any other use.

    Even its shape is refused: code that scaled by it would compute wrong gradients in silence.
    """

    _region: str

    def __new__(cls, region: str) -> "Placeholder":
        placeholder = Tensor._make_wrapper_subclass(cls, (0,), device=torch.device("cpu"))
        placeholder._region = region
        return placeholder

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return f"<dropped output of {self._region}>"

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> NoReturn:
        regions = {
            leaf._region for leaf in pytree.tree_leaves((args, kwargs)) if isinstance(leaf, cls)
        }
        raise CheckpointError(
            f"The output of {' and '.join(sorted(regions))} was dropped by save_output=False, but "
            "recomputed code uses it. Pass it only to other excluded regions, untouched, or set "
            "save_output=True."
        )

    # Catches the operators that reach the dispatcher without asking __torch_function__.
    __torch_dispatch__ = __torch_function__  # type: ignore[assignment]
