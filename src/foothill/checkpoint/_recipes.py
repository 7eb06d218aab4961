"""Recognise a tensor that a region saves as derived from an input, and derive it again."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.utils.checkpoint import CheckpointError

from foothill.checkpoint._tensors import base_of, is_plain, span_of

Recipe = Callable[[Tensor], Tensor]
_Geometry = tuple[torch.Size, tuple[int, ...], int]


def find_recipe(saved: Tensor, source: Tensor) -> Recipe | None:
    """Return how to get `saved` from a recomputed `source`, if there is a cheap way.

    That is so for `source` itself, for a view of it, and for a view of a cast of it, which is
    what a matmul saves under autocast. A recipe holds no tensor.
    """
    if saved is source:
        return _itself
    if not (is_plain(saved) and is_plain(source)):
        return None
    if _lies_within(saved, source):
        return partial(_view, source.stride(), _geometry(saved, source))
    cast = base_of(saved)
    if _is_cast_of(cast, source) and _lies_within(saved, cast):
        return partial(_view_of_cast, cast.dtype, cast.stride(), _geometry(saved, cast))
    return None


def _lies_within(view: Tensor, source: Tensor) -> bool:
    if view.dtype is not source.dtype or view.untyped_storage() is not source.untyped_storage():
        return False
    start = view.storage_offset() - source.storage_offset()
    return start >= 0 and start + span_of(view) <= span_of(source)


def _is_cast_of(cast: Tensor, source: Tensor) -> bool:
    node = cast.grad_fn
    return (
        node is not None
        and node.name() == "ToCopyBackward0"
        and node.next_functions[0] == (source.grad_fn, source.output_nr)
        and cast._version == 0
        and cast.device == source.device
    )


def _geometry(view: Tensor, source: Tensor) -> _Geometry:
    return view.shape, view.stride(), int(view.storage_offset() - source.storage_offset())


def _itself(source: Tensor) -> Tensor:
    return source


def _view(source_stride: tuple[int, ...], geometry: _Geometry, source: Tensor) -> Tensor:
    if source.stride() != source_stride:
        raise CheckpointError(
            f"An input of an excluded region changed its layout: the strides were {source_stride} "
            f"in the forward pass and are {source.stride()} in the replay."
        )
    shape, stride, start = geometry
    return source.detach().as_strided(shape, stride, source.storage_offset() + start)


def _view_of_cast(
    dtype: torch.dtype, cast_stride: tuple[int, ...], geometry: _Geometry, source: Tensor
) -> Tensor:
    cast = source.new_empty_strided(source.shape, cast_stride, dtype=dtype)
    return cast.copy_(source.detach()).as_strided(*geometry)
