"""What a forward pass leaves for its replay.

Note [Ownership]
The autograd graph owns every `Slot`, and through its hooks the checkpoint and its tape. The tape
refers to slots weakly and holds only detached tensors. So there is no cycle, and a slot's value is
freed as soon as the node that needed it has run.
"""

import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.utils.checkpoint import CheckpointError

from foothill.checkpoint._call_state import RandomState
from foothill.checkpoint._parameters import was_replaced
from foothill.checkpoint._recipes import Recipe
from foothill.checkpoint._tensors import base_of, version_of
from foothill.checkpoint._tree import FlatTree

SAVED_BY_RECOMPUTED_CODE = "A tensor that a checkpointed function saved for backward"


def _changed_in_place(description: str, expected: int, found: int) -> CheckpointError:
    return CheckpointError(
        f"{description} has been modified by an inplace operation: it is at version {found}, "
        f"expected version {expected}. Use the out-of-place operation, or change a clone."
    )


class KeptTensor:
    """A tensor held for later, which must not change in the meantime.

    Autograd makes this check itself only when no saved-tensor hook is installed.
    """

    __slots__ = ("_description", "_version", "requires_grad", "tensor")

    def __init__(self, tensor: Tensor, description: str) -> None:
        self.tensor = tensor.detach()
        self._version = version_of(tensor)
        self._description = description
        self.requires_grad = tensor.requires_grad

    def get(self) -> Tensor:
        """Return the tensor, or raise if it was changed in place."""
        version = version_of(self.tensor)
        if version != self._version:
            raise _changed_in_place(self._description, self._version, version)
        return self.tensor


class Slot:
    """Stands in the autograd graph for a tensor, until the replay supplies it."""

    __slots__ = (
        "__weakref__",
        "_description",
        "_original",
        "_signature",
        "_version",
        "_was_plain",
        "value",
    )

    def __init__(self, tensor: Tensor, description: str) -> None:
        self._description = description
        self._signature = tensor.shape, tensor.dtype, tensor.device
        base = base_of(tensor)
        self._original = weakref.ref(base)
        self._was_plain = type(base) is Tensor
        self._version = version_of(tensor)
        self.value: KeptTensor | None = None

    def check_original(self) -> None:
        """Refuse to replay from a tensor that outlived the forward pass and has changed since."""
        original = self._original()
        if original is not None and version_of(original) != self._version:
            raise _changed_in_place(self._description, self._version, original._version)

    def check_parameter(self, parameter: Tensor) -> None:
        """Refuse a parameter that the replay found in place of the original."""
        original = self._original()
        if original is not parameter and was_replaced(original, self._was_plain, parameter):
            raise CheckpointError(
                f"{self._description} was replaced between the forward pass and the replay, which "
                f"found another parameter, of shape {tuple(parameter.shape)}. Leave parameters in "
                "their modules until backward has run, or use torch.func.functional_call."
            )

    def accept(self, tensor: Tensor) -> KeptTensor:
        """Make a value for this slot out of a tensor that should equal the original."""
        signature = tensor.shape, tensor.dtype, tensor.device
        if signature != self._signature:
            raise CheckpointError(
                f"{self._description} was {self._signature} in the forward pass and is "
                f"{signature} in the replay. The function must do the same both times."
            )
        return KeptTensor(tensor, self._description)


@dataclass(frozen=True)
class Region:
    """A callable that is excluded from replay. Models that 0.1.0 pickled name this class."""

    function: Callable[..., Any]
    name: str
    # What tells regions apart: the module, or else the name, as each pass may make a new function.
    identity: object
    save_output: bool

    @classmethod
    def of(cls, function: Callable[..., Any], save_output: bool) -> "Region":
        """The region that runs `function`."""
        name = name_of(function)
        return cls(
            function, name, function if isinstance(function, nn.Module) else name, save_output
        )


def name_of(function: Callable[..., Any]) -> str:
    """What messages call a function or module."""
    if isinstance(function, partial):
        return name_of(function.func)
    # A module has no __name__, and its __getattr__ is slow to say so.
    named = type(function) if isinstance(function, nn.Module) else function
    return getattr(named, "__name__", type(function).__name__)


@dataclass
class InputSlot:
    """A slot that is filled by applying `recipe` to the region's flattened argument `index`."""

    slot: weakref.ref[Slot]
    index: int
    recipe: Recipe


class RegionCall:
    """One call of a region: what it wants from the replay, and what it returned."""

    __slots__ = ("identity", "input_slots", "label", "output", "random_state")

    def __init__(self, region: Region, ordinal: int) -> None:
        self.identity = region.identity
        self.label = f"excluded region {ordinal} ({region.name})"
        self.input_slots: list[InputSlot] = []
        # None if the call raised, or if the replay stops before it needs the output. A dropped
        # tensor is None within the tree.
        self.output: FlatTree[KeptTensor | None] | None = None
        self.random_state: RandomState | None = None


# Saved tensors and region calls, in the order in which they happened.
TapeEntry = weakref.ref[Slot] | RegionCall
Tape = list[TapeEntry]


def live_slots(tape: Tape) -> Iterator[tuple[int, Slot]]:
    """The slots that the graph still holds, with their positions on the tape, last first."""
    for position in reversed(range(len(tape))):
        entry = tape[position]
        if isinstance(entry, RegionCall):
            for input_slot in entry.input_slots:
                if (slot := input_slot.slot()) is not None:
                    yield position, slot
        elif (slot := entry()) is not None:
            yield position, slot
