"""The replay: it follows the tape, skips the regions and finds a value for each empty slot."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from torch import Tensor
from torch.utils.checkpoint import CheckpointError

from foothill.checkpoint._eager import eager_hook
from foothill.checkpoint._options import Context
from foothill.checkpoint._pass import Pass
from foothill.checkpoint._placeholder import Placeholder
from foothill.checkpoint._tape import KeptTensor, Region, RegionCall, Slot, Tape, TapeEntry
from foothill.checkpoint._tensors import base_of, is_parameter
from foothill.checkpoint._tree import Args, Kwargs, argument_leaves

_ADVICE = "The function must do the same both times."


class _Stop(Exception):
    """Ends a replay early, when every slot has its value."""


class Replay(Pass):
    """The second run of a checkpointed function, during backward."""

    recomputing = True

    def __init__(self, tape: Tape, stop_after: int | None) -> None:
        """Prepare to replay up to the entry at `stop_after`, or the whole function if None."""
        super().__init__(_as_packed)
        self._tape = tape
        self._stop_at = sys.maxsize if stop_after is None else stop_after + 1
        self._position = 0
        self._values: list[tuple[Slot, KeptTensor]] = []
        self._parameters: list[tuple[Slot, Tensor]] = []

    def fill_slots(self, function: Callable[[], object], contexts: list[Context]) -> None:
        """Run `function` and fill the slots: all of them or, if it raises, none."""
        try:
            self.run(partial(_until_stopped, function), contexts)
            if self._position < min(self._stop_at, len(self._tape)):
                entry = _describe(self._next_entry())
                raise CheckpointError(f"The replay ended where the forward pass {entry}. {_ADVICE}")
            # Only now, because a selective policy would count the comparison as an operator.
            for slot, parameter in self._parameters:
                slot.check_parameter(parameter)
            for slot, value in self._values:
                slot.value = value
        finally:
            self._values.clear()
            self._parameters.clear()

    @eager_hook
    def pack(self, tensor: Tensor) -> Tensor:
        """Take a recomputed tensor for the next slot on the tape."""
        entry = self._next_entry()
        if entry is None or isinstance(entry, RegionCall):
            raise CheckpointError(
                f"The replay saved a tensor where the forward pass {_describe(entry)}. {_ADVICE}"
            )
        slot = entry()
        if slot is not None and slot.value is None:
            packed = self._supply(slot, tensor)
        else:
            packed = tensor.detach()
        self._advance()
        return packed

    def region(self, region: Region, args: Args, kwargs: Kwargs) -> Any:
        """Take the inputs that the region saved, and return its output without running it."""
        call = self._next_entry()
        if not isinstance(call, RegionCall) or call.identity != region.identity:
            raise CheckpointError(
                f"No cached forward output for excluded region {region.name}: the replay called "
                f"it where the forward pass {_describe(call)}. {_ADVICE}"
            )
        if call.input_slots:
            self._supply_inputs(call, argument_leaves(args, kwargs))
        self._advance()
        if call.output is None:
            raise CheckpointError(f"No cached forward output for {call.label}, which had raised.")
        if call.random_state is not None:
            call.random_state.restore()
        return call.output.rebuild(partial(_load_output, call.label))[0]

    def _supply_inputs(self, call: RegionCall, leaves: list[Any]) -> None:
        for input_slot in call.input_slots:
            slot = input_slot.slot()
            if slot is None or slot.value is not None:
                continue
            source = leaves[input_slot.index] if input_slot.index < len(leaves) else None
            if not isinstance(source, Tensor):
                raise CheckpointError(
                    f"The replay did not reproduce a tensor input of {call.label}: flattened "
                    f"argument {input_slot.index} is {type(source).__name__}. {_ADVICE}"
                )
            self._supply(slot, input_slot.recipe(source))

    def _supply(self, slot: Slot, tensor: Tensor) -> Tensor:
        value = slot.accept(tensor)
        self._values.append((slot, value))
        if is_parameter(tensor):
            self._parameters.append((slot, base_of(tensor)))
        return value.tensor

    def _next_entry(self) -> TapeEntry | None:
        if self._position == self._stop_at:  # The function swallowed the first stop.
            raise _Stop
        return self._tape[self._position] if self._position < len(self._tape) else None

    def _advance(self) -> None:
        self._position += 1
        if self._position == self._stop_at:
            raise _Stop


def _describe(entry: TapeEntry | None) -> str:
    if entry is None:
        return "ended"
    return f"called {entry.label}" if isinstance(entry, RegionCall) else "saved a tensor"


def _until_stopped(function: Callable[[], object]) -> None:
    """Run until `_Stop`. It is caught inside the user's contexts, so they see no exception."""
    with suppress(_Stop):
        function()


@eager_hook
def _as_packed(tensor: Tensor) -> Tensor:
    return tensor


def _load_output(label: str, kept: KeptTensor | None) -> Tensor:
    if kept is None:
        return Placeholder(label)
    # What the code that follows saves for backward depends on this flag.
    return kept.get().detach().requires_grad_(kept.requires_grad)
