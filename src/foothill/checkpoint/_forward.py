"""The forward pass: it writes the tape, and runs each excluded region."""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from torch import Tensor
from torch.autograd.graph import Node
from torch.utils.checkpoint import CheckpointError

from foothill.checkpoint._call_state import CallState
from foothill.checkpoint._eager import eager_hook
from foothill.checkpoint._hooks import call_with_hooks
from foothill.checkpoint._pass import Pass
from foothill.checkpoint._recipes import RegionInputs
from foothill.checkpoint._tape import (
    SAVED_BY_RECOMPUTED_CODE,
    InputSlot,
    KeptTensor,
    Region,
    RegionCall,
    Slot,
    Tape,
)
from foothill.checkpoint._tensors import base_of, is_parameter, version_of
from foothill.checkpoint._tree import Args, FlatTree, Kwargs, argument_leaves


class Frame(Protocol):
    """The checkpoint that a forward pass records for, and that its graph calls in backward."""

    tape: Tape
    call_state: CallState

    def unpack(self, packed: Slot | KeptTensor) -> Tensor:
        """Give autograd a saved tensor."""

    def before_region_backward(self, label: str) -> None:
        """Called when backward reaches the output of a region."""


class ForwardPass(Pass):
    """The first run of a checkpointed function."""

    def __init__(self, frame: Frame) -> None:
        super().__init__(frame.unpack)
        self._frame = frame
        self._calls = 0
        # Weak, so that a dropped output is freed and its id cannot be mistaken for another's.
        self._region_outputs: dict[int, weakref.ref[Tensor]] = {}

    @eager_hook
    def pack(self, tensor: Tensor) -> Slot:
        """Give autograd an empty slot in place of the tensor, which can then be freed."""
        slot = Slot(tensor, SAVED_BY_RECOMPUTED_CODE)
        self._frame.tape.append(weakref.ref(slot))
        return slot

    def region(self, region: Region, args: Args, kwargs: Kwargs) -> Any:
        """Run an excluded region, and record what the replay needs to skip it."""
        self._calls += 1
        call = RegionCall(region, self._calls)
        self._frame.tape.append(call)
        inputs = [
            (index, leaf, version_of(leaf))
            for index, leaf in enumerate(argument_leaves(args, kwargs))
            if isinstance(leaf, Tensor) and not is_parameter(leaf)
        ]
        saver = _RegionSaver(
            call, {index: leaf for index, leaf, _ in inputs if not self._is_region_output(leaf)}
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
        nodes: set[Node] = set()
        take = partial(self._take_output, call.label, region.save_output, nodes)
        output = FlatTree([result], take)
        # One hook for a node with many outputs, since each hook is handed all their gradients.
        for node in nodes:
            node.register_prehook(partial(_notify, weakref.ref(self._frame), call.label))
        _refuse_hidden_tensors(output, call.label)
        call.output = output
        call.random_state = self._frame.call_state.random_state()
        return result

    def _is_region_output(self, tensor: Tensor) -> bool:
        base = base_of(tensor)
        output = self._region_outputs.get(id(base))
        return output is not None and output() is base

    def _take_output(
        self, label: str, save: bool, nodes: set[Node], tensor: Tensor
    ) -> KeptTensor | None:
        base = base_of(tensor)
        self._region_outputs[id(base)] = weakref.ref(base)
        if tensor.grad_fn is not None:
            nodes.add(tensor.grad_fn)
        return KeptTensor(tensor, f"The kept output of {label}") if save else None


@eager_hook
def _notify(reference: Callable[[], Frame | None], label: str, _gradients: object) -> None:
    # Weak, because a node keeps its hooks after backward has released what it saved.
    frame = reference()
    if frame is not None:
        frame.before_region_backward(label)


def _refuse_hidden_tensors(output: FlatTree[KeptTensor | None], label: str) -> None:
    """Refuse tensors inside an unknown class. They cannot be detached, so the tape would hold
    their graph and never be freed. See Note [Ownership]."""
    for leaf in output.other_leaves():
        fields = getattr(leaf, "__dict__", {}).values()
        if any(isinstance(field, Tensor) and field.grad_fn is not None for field in fields):
            raise CheckpointError(
                f"The output of {label} holds tensors inside a {type(leaf).__name__}. Return "
                "them in a tuple, list or dict, or register the class with torch.utils._pytree."
            )


class _RegionSaver:
    """The saved-tensor hook of one call of a region."""

    def __init__(self, call: RegionCall, inputs: dict[int, Tensor]) -> None:
        self._input_slots = call.input_slots
        self._description = f"A tensor that {call.label} saved for backward"
        self._inputs = RegionInputs(inputs)

    @eager_hook
    def pack(self, tensor: Tensor) -> Slot | KeptTensor:
        """Return a slot for a tensor that the replay can supply, or else keep the tensor."""
        found = None if is_parameter(tensor) else self._inputs.find_recipe(tensor)
        if found is None:
            return KeptTensor(tensor, self._description)
        slot = Slot(tensor, self._description)
        # Until the region returns, in case it differentiates its own work.
        slot.value = slot.accept(tensor)
        self._input_slots.append(InputSlot(weakref.ref(slot), *found))
        return slot

    def close(self) -> None:
        """Let go of the inputs. The graph keeps this object alive, as it does every hook."""
        self._inputs = RegionInputs({})
        for input_slot in self._input_slots:
            slot = input_slot.slot()
            if slot is not None:
                slot.value = None
