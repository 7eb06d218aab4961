"""The registry of every change that Foothill makes to PyTorch's Python objects.

A layer declares its patches in a `Group`, beside the code that they serve:

    PATCHES = patches.Group(patches.ON_ACTIVATION)

    @PATCHES.add("torch.Tensor.tolist")
    def _copy_first() -> None:
        '''Why PyTorch's own will not do.'''

`foothill info --patches` lists them. tests/test_patches.py fails for a change that is not declared.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from foothill._base.import_hooks import after_import

ON_ACTIVATION = "the device is turned on"

_Function = TypeVar("_Function", bound=Callable[..., object])
_groups: list[Group] = []


class Patch(NamedTuple):
    """A function that changes PyTorch, with what it changes and when."""

    function: Callable[..., object]
    targets: tuple[str, ...]
    """The attributes that it sets, or the tables that it adds to. The last part may have a `*`."""
    when: str
    after: str | None
    """The module whose import it waits for, if any."""

    @property
    def reason(self) -> str:
        """Why the patch is needed: its function's docstring, on one line."""
        return " ".join((self.function.__doc__ or "").split())


class Group:
    """Patches that are applied together. `when` completes the sentence "They apply when ..."."""

    def __init__(self, when: str) -> None:
        self._when = when
        self._patches: list[Patch] = []
        _groups.append(self)

    def add(self, *targets: str, after: str | None = None) -> Callable[[_Function], _Function]:
        """A decorator that declares a patch. With `after`, the function gets that module first."""

        def declare(function: _Function) -> _Function:
            self._patches.append(Patch(function, targets, self._when, after))
            return function

        return declare

    def apply(self, **arguments: object) -> None:
        """Calls each patch with the arguments: now, or when its module has been imported."""
        for patch in self._patches:
            if patch.after is None:
                patch.function(**arguments)
            else:
                after_import(patch.after, functools.partial(patch.function, **arguments))


def declared() -> list[Patch]:
    """The patches of the modules that have been imported so far, applied or not."""
    return [patch for group in _groups for patch in group._patches]
