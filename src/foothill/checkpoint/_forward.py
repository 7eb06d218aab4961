"""The forward pass: it writes the tape, and runs each excluded region."""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from torch import Tensor
from torch.utils.checkpoint import CheckpointError

from foothill.checkpoint._ambient import Ambient
from foothill.checkpoint._eager import eager_hook
from foothill.checkpoint._hooks import call_with_hooks
from foothill.checkpoint._pass import Pass
from foothill.checkpoint._recipes import find_recipe
from foothill.checkpoint._tape import (
    SAVED_BY_RECOMPUTED_CODE,
    Deferred,
    Kept,
    Region,
    RegionCall,
    Slot,
    Tape,
)
from foothill.checkpoint._tensors import base_of, is_parameter, version_of
from foothill.checkpoint._tree import Args, Kwargs, Snapshot, argument_leaves


class Owner(Protocol):
    """The checkpoint that a forward pass records for, and that its graph calls in backward."""

    tape: Tape
    ambient: Ambient

    def unpack(self, packed: Slot | Kept) -> Tensor: ...

    def before_region_backward(self, label: str) -> None: ...


class Forward(Pass):
    def __init__(self, owner: Owner) -> None:
        super().__init__(owner.unpack)
        self._owner = owner
        self._calls = 0
        # Weak, so that a dropped output is freed and its id cannot be mistaken for another's.
        self._region_outputs: dict[int, weakref.ref[Tensor]] = {}

    @eager_hook
    def pack(self, tensor: Tensor) -> Slot:
        slot = Slot(tensor, SAVED_BY_RECOMPUTED_CODE)
        self._owner.tape.append(weakref.ref(slot))
        return slot

    def region(self, region: Region, args: Args, kwargs: Kwargs) -> Any:
        self._calls += 1
        call = RegionCall(region, self._calls)
        self._owner.tape.append(call)
        inputs = [
            (index, leaf, version_of(leaf))
            for index, leaf in enumerate(argument_leaves(args, kwargs))
            if isinstance(leaf, Tensor) and not is_parameter(leaf)
        ]
        saver = _RegionSaver(
            call, [(index, leaf) for index, leaf, _ in inputs if not self._is_region_output(leaf)]
        )
        try:
            body = partial(region.function, *args, **kwargs)
            result = call_with_hooks(saver.pack, self._unpack, body)
        finally:
            saver.close()
        if any(version_of(tensor) != version for _, tensor, version in inputs):
            raise CheckpointError(
                f"An input of {call.label} was modified by an inplace operation in the region. "
                "The replay skips the region and would miss the change. Use the out-of-place "
                "operation, or change a clone."
            )
        output = Snapshot([result], partial(self._take_output, call.label, region.save_output))
        _refuse_hidden_tensors(output, call.label)
        call.output = output
        call.random_state = self._owner.ambient.random_state()
        return result

    def _is_region_output(self, tensor: Tensor) -> bool:
        base = base_of(tensor)
        output = self._region_outputs.get(id(base))
        return output is not None and output() is base

    def _take_output(self, label: str, save: bool, tensor: Tensor) -> Kept | None:
        base = base_of(tensor)
        self._region_outputs[id(base)] = weakref.ref(base)
        node = tensor.grad_fn
        if node is not None:
            node.register_prehook(partial(_notify, weakref.ref(self._owner), label))
        return Kept(tensor, f"The kept output of {label}") if save else None


@eager_hook
def _notify(reference: Callable[[], Owner | None], label: str, _gradients: object) -> None:
    # Weak, because a node keeps its hooks after backward has released what it saved.
    owner = reference()
    if owner is not None:
        owner.before_region_backward(label)


def _refuse_hidden_tensors(output: Snapshot[Kept | None], label: str) -> None:
    """A tensor that cannot be detached would tie the tape to its graph. See Note [Ownership]."""
    for leaf in output.other_leaves():
        fields = getattr(leaf, "__dict__", {}).values()
        if any(isinstance(field, Tensor) and field.grad_fn is not None for field in fields):
            raise CheckpointError(
                f"The output of {label} holds tensors inside a {type(leaf).__name__}. Return "
                "them in a tuple, list or dict, or register the class with torch.utils._pytree."
            )


class _RegionSaver:
    """Defers what one call of a region saves from its inputs, and keeps the rest."""

    def __init__(self, call: RegionCall, inputs: list[tuple[int, Tensor]]) -> None:
        self._deferred = call.deferred
        self._description = f"A tensor that {call.label} saved for backward"
        self._inputs = inputs

    @eager_hook
    def pack(self, tensor: Tensor) -> Slot | Kept:
        if not is_parameter(tensor):
            for index, source in self._inputs:
                recipe = find_recipe(tensor, source)
                if recipe is not None:
                    slot = Slot(tensor, self._description)
                    # Until the region returns, in case it differentiates its own work.
                    slot.value = slot.accept(tensor)
                    self._deferred.append(Deferred(weakref.ref(slot), index, recipe))
                    return slot
        return Kept(tensor, self._description)

    def close(self) -> None:
        """Let go of the inputs. The graph keeps this object alive, as it does every hook."""
        self._inputs = []
        for deferred in self._deferred:
            slot = deferred.slot()
            if slot is not None:
                slot.value = None
