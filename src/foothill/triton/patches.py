"""Hooks the device into Triton as it is imported. The interpreter loads at the first launch."""

from __future__ import annotations

import importlib
import math
from pathlib import Path
from typing import Any

from torch._compile import _disable_dynamo

from foothill._compat import patches

PATCHES = patches.Group(patches.ON_ACTIVATION)
INTERPRETER_PATCHES = patches.Group("a Triton kernel is first launched")


@PATCHES.add("triton.backends.backends", after="triton.backends")
def _add_backend(module: Any) -> None:
    """Makes npu Triton's device. Triton and vLLM want exactly one active driver, so those for GPUs
    go. An entry point would also load where the device is off."""
    from foothill.triton import driver

    for name in ("nvidia", "amd"):
        module.backends.pop(name, None)
    module.backends["ascend"] = module.Backend(driver.Compiler, driver.Driver)


@PATCHES.add("triton.runtime.jit.JITFunction.run", after="triton.runtime.jit")
def _interpret_launches(module: Any) -> None:
    """Interprets a kernel instead of compiling it. TRITON_INTERPRET would have to be set before
    the import, and gives kernels another class, which libraries that inspect them reject."""
    module.JITFunction.run = _run


@PATCHES.add(
    "triton.runtime.interpreter.InterpretedFunction.run", after="triton.runtime.interpreter"
)
def _keep_launches_on_the_device(module: Any) -> None:
    """Under TRITON_INTERPRET, Triton would copy each tensor to the host and back, which cannot be
    captured or checked."""
    module.InterpretedFunction.run = _run


@_disable_dynamo
def _run(kernel: Any, /, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
    """A launch breaks a compiled graph, or Dynamo would trace the interpreter's own NumPy code."""
    from foothill.triton import versions

    return versions.launcher()(kernel, args, kwargs, grid, warmup)


@PATCHES.add("triton.runtime.autotuner.Autotuner._bench", after="triton.runtime.autotuner")
def _tune_without_timing(module: Any) -> None:
    """Lets the first configuration win, untried. The interpreter's times say nothing of a card,
    and would make the result differ between runs."""
    module.Autotuner._bench = lambda *args, **kwargs: [1.0, 1.0, 1.0]


@PATCHES.add(
    "triton.language.extra.__path__",
    "triton.language.extra.__getattr__",
    after="triton.language.extra",
)
def _add_extensions(module: Any) -> None:
    """Adds triton-ascend's package `cann`, which kernels name without importing it."""

    def __getattr__(name: str) -> Any:
        if name != "cann":
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return importlib.import_module(f"{module.__name__}.cann")

    module.__path__.insert(0, str(Path(__file__).with_name("extra")))
    module.__getattr__ = __getattr__


@PATCHES.add("triton.language.math.__getattr__", after="triton.language.math")
def _add_tanh(module: Any) -> None:
    """triton-ascend has `tanh` here, and libraries import it by name."""

    def __getattr__(name: str) -> Any:
        if name != "tanh":
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return importlib.import_module("foothill.triton.libdevice").FUNCTIONS[name]

    module.__getattr__ = __getattr__


@INTERPRETER_PATCHES.add(
    "triton.runtime.interpreter._get_np_dtype", after="triton.runtime.interpreter"
)
def _hold_narrow_floats_as_floats(module: Any) -> None:
    """The interpreter holds bfloat16 and float8 as integers, and would compute on their bits."""
    from foothill.triton import values

    module._get_np_dtype = values.numpy_dtype


@INTERPRETER_PATCHES.add("triton.language.core.validate_block_shape", after="triton.language.core")
def _allow_any_block_size(module: Any) -> None:
    """triton-ascend takes blocks whose sizes are not powers of two."""

    def validate_block_shape(shape: Any) -> int:
        for place, size in enumerate(shape):
            if not isinstance(size, int):
                raise TypeError(f"Shape element {place} must have type `constexpr[int]`")
        numel: int = math.prod(shape)
        if numel > (most := module.TRITON_MAX_TENSOR_NUMEL):
            raise ValueError(f"numel ({numel}) exceeds triton maximum tensor numel ({most})")
        return numel

    module.validate_block_shape = validate_block_shape
