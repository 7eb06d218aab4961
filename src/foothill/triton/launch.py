"""Submits `kernel[grid](...)` to the current stream, as one task."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import os
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from triton.runtime.jit import JITFunction, TensorWrapper
from triton.tools.tensor_descriptor import TensorDescriptor

from foothill import _C
from foothill.triton import calls
from foothill.triton.program import current
from foothill.triton.semantic import semantic, to_tensor
from foothill.triton.values import ADDRESS, Pointer, make, plain

# docs/en/migration_guide/migrate_from_gpu.md of triton-lang/triton-ascend.
_MOST_PROGRAMS = 65535

# Triton's names for the dtypes that PyTorch names otherwise.
_DTYPE_NAMES = {
    "bool": "int1",
    "float8_e4m3fn": "float8e4nv",
    "float8_e4m3fnuz": "float8e4b8",
    "float8_e5m2": "float8e5",
    "float8_e5m2fnuz": "float8e5b16",
}


@functools.cache
def _pointer_type(dtype: Any, argument: int) -> Pointer:
    if isinstance(dtype, torch.dtype):
        name = str(dtype).removeprefix("torch.")
        dtype = getattr(tl, _DTYPE_NAMES.get(name, name), None)
        if dtype is None:
            raise TypeError(f"Triton has no type for a tensor of {name}")
    return Pointer(dtype, argument)


class _Arguments:
    """Converts a launch's arguments, and collects the tensors among them."""

    def __init__(self, takes_any_tensor: bool) -> None:
        self.tensors: list[torch.Tensor] = []
        self.described: list[tuple[str, int, int]] = []
        self._takes_any_tensor = takes_any_tensor

    def convert(self, name: str, given: Any, annotation: str = "") -> Any:
        """The argument as the kernel sees it."""
        if isinstance(given, torch.Tensor | TensorWrapper):
            return self._pointer(name, given)
        if isinstance(given, int | float | np.generic):
            number = given.item() if isinstance(given, np.generic) else given
            if annotation:
                dtype = tl.str_to_ty(annotation, None)
                return semantic.cast(semantic.scalar_constant(number, _widest(number)), dtype)
            if isinstance(number, float):
                return semantic.scalar_constant(number, tl.float32)
            if not -(2**31) <= number < 2**31:
                return semantic.scalar_constant(number, _widest(number))
            return to_tensor(number)
        if isinstance(given, tuple):
            parts = [self.convert(f"{name}[{place}]", part) for place, part in enumerate(given)]
            return getattr(given, "_make", tuple)(parts)
        if isinstance(given, TensorDescriptor):
            return semantic.make_tensor_descriptor(
                self._pointer(name, given.base),
                list(given.shape),
                list(given.strides),
                list(given.block_shape),
                given.padding,
            )
        return plain(given)

    def _pointer(self, name: str, given: Any) -> Any:
        tensor = given if isinstance(given, torch.Tensor) else given.base
        if tensor.device.type != "npu":
            # The words are those of triton-ascend's launcher.
            message = f"Pointer argument `{name}` cannot be accessed from Triton (cpu tensor?)"
            if not tensor.is_cpu:
                raise ValueError(message)
            if not (self._takes_any_tensor or tensor.numel() == 0 or tensor.is_pinned()):
                _C.refuse("Triton launch", message)
        address = np.array((tensor.data_ptr(),), ADDRESS)
        pointer = make(address, _pointer_type(given.dtype, len(self.tensors)), False)
        storage = tensor.untyped_storage()
        self.tensors.append(tensor)
        self.described.append((name, storage.data_ptr(), storage.nbytes()))
        return pointer


def _widest(number: float) -> Any:
    if isinstance(number, float):
        return tl.float64
    return tl.uint64 if number >= 2**63 else tl.int64


class Compiled:
    """What a launch or a warm-up returns. It launches the kernel again, given all its arguments."""

    def __init__(self, kernel: Any) -> None:
        described = calls.as_jit_function(kernel)
        self.name: str = kernel.fn.__name__
        self.parameters = described.params
        kinds = {p.name: "constexpr" if p.is_constexpr else "" for p in self.parameters}
        self.src = SimpleNamespace(signature=kinds)
        self._kernel, self._signature = kernel, described.signature
        self._defaults = {p.name: p.default for p in self.parameters if p.has_default}

    def __getitem__(self, grid: Any) -> Callable[..., Compiled]:
        return lambda *args, stream=None: launch(self._kernel, args, {}, grid, False)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The arguments by name. Other keywords are options for a compiler, and are dropped."""
        names = self.src.signature
        named = {name: value for name, value in kwargs.items() if name in names}
        given = dict(zip(names, args, strict=False)) | named
        bound = self._defaults | given
        if len(bound) != len(names) or len(given) != len(args) + len(named):
            try:
                self._signature.bind(*args, **named)
            except TypeError as error:
                raise TypeError(f"{self.name}(): {error}") from None
        return bound


def _checked_grid(grid: Any) -> tuple[int, ...]:
    sizes = (*map(operator.index, grid), 1, 1)[:3]
    if not 1 <= len(grid) <= 3:
        raise ValueError(f"A grid has one to three dimensions, and {grid} has {len(grid)}")
    count = math.prod(sizes)
    if count > _MOST_PROGRAMS:
        folded = os.environ.get("TRITON_ALL_BLOCKS_PARALLEL", "").lower() in ("true", "1")
        if not folded:
            _C.refuse(
                "Triton launch",
                f"coreDim={count} can't be greater than UINT16_MAX. The grid is {tuple(grid)}. "
                "Use larger blocks, or set TRITON_ALL_BLOCKS_PARALLEL=1.",
            )
    return sizes


def launch(
    kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any], grid: Any, warmup: bool
) -> Compiled:
    """What `JITFunction.run` does. A warm-up only binds the arguments."""
    compiled: Compiled | None = vars(kernel).get("_foothill_compiled")
    if compiled is None:
        compiled = kernel._foothill_compiled = Compiled(kernel)
    for hook in kernel.pre_run_hooks:
        hook(*args, **kwargs)
    bound = compiled.bind(args, kwargs)
    if warmup:
        return compiled
    sizes = _checked_grid(grid(bound) if callable(grid) else grid)
    # Under TRITON_INTERPRET, Triton takes tensors on the CPU.
    arguments = _Arguments(takes_any_tensor=not isinstance(kernel, JITFunction))
    values = [
        plain(bound[p.name])
        if p.is_constexpr
        else arguments.convert(p.name, bound[p.name], p.annotation_type)
        for p in compiled.parameters
    ]
    function, name, described = calls.runnable(kernel), compiled.name, arguments.described
    debug = bool(kwargs.get("debug", getattr(kernel, "debug", None)) or triton.knobs.runtime.debug)

    def run(memory: _C.KernelMemory) -> None:
        # A graph keeps this function, so it must not refer to the tensors.
        current.kernel, current.grid, current.debug = name, sizes, debug
        current.memory, current.tensors = memory, described
        with np.errstate(all="ignore"):
            for z, y, x in itertools.product(*map(range, reversed(sizes))):
                current.index = (x, y, z)
                function(*values)

    _C.launch_interpreted(name, run, arguments.tensors)
    return compiled
