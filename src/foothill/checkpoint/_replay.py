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
from foothill.checkpoint._tape import Event, Kept, Region, RegionCall, Slot, Tape
from foothill.checkpoint._tree import Args, Kwargs, argument_leaves

_ADVICE = "The function must do the same both times."


class _Stop(Exception):
    """Every slot has its value."""


class Replay(Pass):
    recomputing = True

    def __init__(self, tape: Tape, stop_after: int | None) -> None:
        """Prepare to replay up to the event at `stop_after`, or the whole function if None."""
        super().__init__(_as_packed)
        self._tape = tape
        self._stop_at = sys.maxsize if stop_after is None else stop_after + 1
        self._position = 0
        self._values: list[tuple[Slot, Kept]] = []

    def fill_slots(self, function: Callable[[], object], contexts: list[Context]) -> None:
        """Run `function` and fill the slots: all of them or, if it raises, none."""
        try:
            self.run(partial(_until_stopped, function), contexts)
            if self._position < min(self._stop_at, len(self._tape)):
                event = _describe(self._next_event())
                raise CheckpointError(f"The replay ended where the forward pass {event}. {_ADVICE}")
            for slot, value in self._values:
                slot.value = value
        finally:
            self._values.clear()

    @eager_hook
    def pack(self, tensor: Tensor) -> Tensor:
        event = self._next_event()
        if event is None or isinstance(event, RegionCall):
            raise CheckpointError(
                f"The replay saved a tensor where the forward pass {_describe(event)}. {_ADVICE}"
            )
        slot = event()
        if slot is not None and slot.value is None:
            packed = self._supply(slot, tensor)
        else:
            packed = tensor.detach()
        self._advance()
        return packed

    def region(self, region: Region, args: Args, kwargs: Kwargs) -> Any:
        call = self._next_event()
        if not isinstance(call, RegionCall) or call.identity != region.identity:
            raise CheckpointError(
                f"No cached forward output for excluded region {region.name}: the replay called "
                f"it where the forward pass {_describe(call)}. {_ADVICE}"
            )
        if call.deferred:
            self._supply_inputs(call, argument_leaves(args, kwargs))
        self._advance()
        if call.output is None:
            raise CheckpointError(f"No cached forward output for {call.label}, which had raised.")
        if call.random_state is not None:
            call.random_state.restore()
        return call.output.rebuild(partial(_load_output, call.label))[0]

    def _supply_inputs(self, call: RegionCall, leaves: list[Any]) -> None:
        for deferred in call.deferred:
            slot = deferred.slot()
            if slot is None or slot.value is not None:
                continue
            source = leaves[deferred.index] if deferred.index < len(leaves) else None
            if not isinstance(source, Tensor):
                raise CheckpointError(
                    f"The replay did not reproduce a tensor input of {call.label}: flattened "
                    f"argument {deferred.index} is {type(source).__name__}. {_ADVICE}"
                )
            self._supply(slot, deferred.recipe(source))

    def _supply(self, slot: Slot, tensor: Tensor) -> Tensor:
        value = slot.accept(tensor)
        self._values.append((slot, value))
        return value.tensor

    def _next_event(self) -> Event | None:
        if self._position == self._stop_at:  # The function swallowed the first stop.
            raise _Stop
        return self._tape[self._position] if self._position < len(self._tape) else None

    def _advance(self) -> None:
        self._position += 1
        if self._position == self._stop_at:
            raise _Stop


def _describe(event: Event | None) -> str:
    if event is None:
        return "ended"
    return f"called {event.label}" if isinstance(event, RegionCall) else "saved a tensor"


def _until_stopped(function: Callable[[], object]) -> None:
    """Catches the stop inside the user's contexts, which then see an ordinary exit."""
    with suppress(_Stop):
        function()


@eager_hook
def _as_packed(tensor: Tensor) -> Tensor:
    return tensor


def _load_output(label: str, kept: Kept | None) -> Tensor:
    if kept is None:
        return Placeholder(label)
    # What the code that follows saves for backward depends on this flag.
    return kept.get().detach().requires_grad_(kept.requires_grad)
