"""Recognise a tensor that a region saves as derived from an input, and derive it again."""

from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property, partial

import torch
from torch import Tensor, UntypedStorage
from torch.utils.checkpoint import CheckpointError

from foothill.checkpoint._tensors import Span, base_of, is_plain

# Makes a saved tensor from a recomputed input.
Recipe = Callable[[Tensor], Tensor]
_Geometry = tuple[torch.Size, tuple[int, ...], int]


class RegionInputs:
    """The tensors that a region was given, indexed so that no search walks them all."""

    def __init__(self, inputs: dict[int, Tensor]) -> None:
        """`inputs` holds each tensor by its position among the flattened arguments."""
        self._inputs = inputs
        self._by_id = {id(tensor): index for index, tensor in inputs.items()}

    def find_recipe(self, saved: Tensor) -> tuple[int, Recipe] | None:
        """Return an input's position, and how to get `saved` from that input once recomputed.

        There is a cheap way for an input itself, for a view of it, and for a view of a cast of it,
        which is what a matmul saves under autocast. A recipe holds no tensor.
        """
        if (index := self._by_id.get(id(saved))) is not None:
            return index, _itself
        if not is_plain(saved):
            return None
        if (index := self._input_around(saved)) is not None:
            source = self._inputs[index]
            return index, partial(_view, source.stride(), _geometry(saved, source))
        cast = base_of(saved)
        if (index := self._input_cast_to(cast)) is not None and _lies_within(saved, cast):
            return index, partial(_view_of_cast, cast.dtype, cast.stride(), _geometry(saved, cast))
        return None

    def _input_around(self, view: Tensor) -> int | None:
        """The input whose span contains that of `view`."""
        spans = self._by_storage.get((view.untyped_storage(), view.dtype), [])
        wanted = Span.of(view)
        place = bisect_right(spans, wanted.start, key=lambda entry: entry[0].start) - 1
        return spans[place][1] if place >= 0 and wanted.end <= spans[place][0].end else None

    def _input_cast_to(self, cast: Tensor) -> int | None:
        """The input of which `cast` is an unchanged copy in another dtype."""
        node = cast.grad_fn
        if node is None or node.name() != "ToCopyBackward0" or cast._version != 0:
            return None
        index = self._by_gradient_edge.get(node.next_functions[0])
        return index if index is not None and self._inputs[index].device == cast.device else None

    @cached_property
    def _by_storage(self) -> dict[tuple[UntypedStorage, torch.dtype], list[tuple[Span, int]]]:
        """The inputs on each storage, by start. One inside another is left out, so the ends rise
        too, and only the last input that starts in time can contain a given span."""
        plain = [(Span.of(tensor), index) for index, tensor in self._plain_inputs()]
        found: dict[tuple[UntypedStorage, torch.dtype], list[tuple[Span, int]]] = {}
        for span, index in sorted(plain):
            tensor = self._inputs[index]
            spans = found.setdefault((tensor.untyped_storage(), tensor.dtype), [])
            if not spans or span.end > spans[-1][0].end:
                spans.append((span, index))
        return found

    @cached_property
    def _by_gradient_edge(self) -> dict[tuple[object, int], int]:
        return {(tensor.grad_fn, tensor.output_nr): index for index, tensor in self._plain_inputs()}

    def _plain_inputs(self) -> list[tuple[int, Tensor]]:
        return [(index, tensor) for index, tensor in self._inputs.items() if is_plain(tensor)]


def _lies_within(view: Tensor, source: Tensor) -> bool:
    if view.dtype is not source.dtype or view.untyped_storage() is not source.untyped_storage():
        return False
    inner, outer = Span.of(view), Span.of(source)
    return outer.start <= inner.start and inner.end <= outer.end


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
