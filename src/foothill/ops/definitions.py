"""What the definitions in csrc/vendor_ops say about each op, as data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import torch

from foothill import _C

# kPartialSum and kWholeResult of csrc/vendor_ops/framework/sharding.h.
_UNSPLIT: dict[int, Literal["sum", "whole"]] = {-1: "sum", -2: "whole"}


class Sharding(NamedTuple):
    """One way to split a call among devices, each of which then runs the op on its part."""

    #: The tensors that are split, each with its dimension. Every device has all of the others.
    #: A list stands for each of its tensors, and an int is divided by the number of devices.
    arguments: dict[str, int]
    #: For each result that is a tensor, the dimension to concatenate the parts along. With "sum"
    #: the parts add up to it, and with "whole" every device has it.
    results: list[int | Literal["sum", "whole"]]


@dataclass(frozen=True)
class Definition:
    """One overload of a vendor's op."""

    name: str
    overload: str
    #: The full name of the op that runs on the device. Empty if this one only calls other ops.
    kernel: str
    doc: str
    #: The families of chips that have it. Empty if all do.
    chips: list[str]
    #: The arguments that it may write.
    writes: list[str]
    #: The arguments that get a gradient from its backward op.
    gradients: list[str]
    has_collective: bool
    has_sharding: bool
    #: Whether it is Foothill's own, and has no name in `torch_npu`.
    is_private: bool

    @property
    def op(self) -> Any:
        """The overload in `torch.ops.npu`."""
        return getattr(getattr(torch.ops.npu, self.name), self.overload or "default")

    @property
    def kernel_op(self) -> Any:
        """The overload that `kernel` names. It is `op`, unless that returns an argument."""
        name = self.kernel.removeprefix("npu::").partition(".")[0]
        return getattr(getattr(torch.ops.npu, name), self.overload or "default")

    def shardings(self, /, *args: Any, **kwargs: Any) -> list[Sharding]:
        """The ways to split the call with these arguments. Their values are not read."""
        return [
            Sharding(dict(arguments), [_UNSPLIT.get(dim, dim) for dim in results])
            for arguments, results in _C.vendor_op_shardings(self.name, self.overload, args, kwargs)
        ]


def every() -> list[Definition]:
    """All definitions, the private ones too."""
    return [Definition(**fields) for fields in _C.vendor_ops()]


def public() -> dict[str, list[Definition]]:
    """The overloads of each op that `torch_npu` has a name for, sorted by that name."""
    by_name: dict[str, list[Definition]] = {}
    for definition in every():
        if not definition.is_private:
            by_name.setdefault(definition.name, []).append(definition)
    return dict(sorted(by_name.items()))


def summary(overloads: list[Definition]) -> str:
    """What an op does, from the docs of its overloads."""
    return " ".join(dict.fromkeys(overload.doc for overload in overloads if overload.doc))
