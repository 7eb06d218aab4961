"""A kernel's loads, stores and atomics. The core copies the bytes and checks the addresses."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
import triton

from foothill import _C
from foothill._base.errors import LimitError
from foothill.triton.program import current
from foothill.triton.values import Array, numpy_dtype

_INTERPRETER = (str(Path(__file__).parent), str(Path(triton.__file__).parent))


def load(addresses: Array, pointer: Any, mask: Array | None, other: Array | None) -> Array:
    """The elements at the addresses, whose type is `pointer`. `other` fills those masked off."""
    dtype = numpy_dtype(pointer.element_ty)
    if other is None:
        values = np.zeros(addresses.shape, dtype)
    else:
        values = np.empty(addresses.shape, dtype)
        values[...] = other
    _transfer(addresses, pointer, mask, values, store=False)
    return values


def store(addresses: Array, pointer: Any, mask: Array | None, values: Array) -> None:
    """Writes `values`, which have the dtype of the pointer's elements."""
    if values.shape != addresses.shape:
        values = np.broadcast_to(values, addresses.shape)
    _transfer(addresses, pointer, mask, np.ascontiguousarray(values), store=True)


def update(
    addresses: Array, pointer: Any, mask: Array | None, function: Callable[[Array], Array]
) -> Array:
    """Atomically replaces each element by its part of `function(old)`, and returns the old ones."""
    old = np.zeros(addresses.shape, numpy_dtype(pointer.element_ty))
    waiting = np.flatnonzero(np.broadcast_to(True if mask is None else mask, addresses.shape))
    flat = addresses.ravel()
    # Elements that share an address take turns.
    while waiting.size:
        firsts = np.unique(flat[waiting], return_index=True)[1]
        turn = np.zeros(addresses.shape, bool)
        turn.flat[waiting[firsts]] = True
        old = load(addresses, pointer, turn, old)
        store(addresses, pointer, turn, function(old))
        waiting = np.delete(waiting, firsts)
    return old


def _transfer(
    addresses: Array, pointer: Any, mask: Array | None, values: Array, store: bool
) -> None:
    if mask is not None and mask.shape != addresses.shape:
        mask = np.broadcast_to(mask, addresses.shape)
    argument = getattr(pointer, "argument", None)
    outside = current.memory.transfer(addresses, mask, values, store, argument, False)
    if outside is not None:
        _refuse(int(addresses.flat[outside]), values.itemsize, argument, store)
        current.memory.transfer(addresses, mask, values, store, argument, True)


def _refuse(address: int, itemsize: int, argument: int | None, store: bool) -> None:
    """Raises, unless the user has asked to go on."""
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_INTERPRETER):
        frame = frame.f_back
    verb = "stores" if store else "loads"
    if argument is None:
        what, detail = "any tensor", f"Nothing is allocated at {address:#x}."
    else:
        name, start, size = current.tensors[argument]
        offset = (address - start + 2**63) % 2**64 - 2**63
        what = f"`{name}`"
        detail = f"It is element {offset // itemsize} of a storage of {size // itemsize}."
    message = (
        f"Triton kernel {current.kernel} {verb} outside {what}, "
        f"at {frame.f_code.co_filename}:{frame.f_lineno}."
    )
    advice = f"{detail} The program is {current.index}. Mask the access, or correct its offsets."
    if not _C.limits_enforced():
        raise LimitError(f"{message}\n{advice}")
    try:
        # Without the details, so that a line has one warning, and one row in the report.
        _C.refuse("tl.store" if store else "tl.load", message)
    except LimitError as error:
        raise LimitError(str(error).replace(message, f"{message}\n{advice}", 1)) from None
