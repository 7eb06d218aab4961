"""Turns a `triton.jit` function into one that Python can run, and finds what its calls lead to."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction, get_jit_fn_file_line

from foothill.triton import extension, language, libdevice, operators, reductions, syntax
from foothill.triton.semantic import semantic
from foothill.triton.values import Value, plain

Function = Callable[..., Any]

_KERNELS = (JITFunction, InterpretedFunction)
_STANDARD = "triton.language.standard"
_REWRITTEN = "_foothill_function"


def as_jit_function(kernel: Any) -> Any:
    """The kernel as it would be without TRITON_INTERPRET."""
    return kernel if isinstance(kernel, JITFunction) else JITFunction(kernel.fn)


def runnable(kernel: Any) -> Function:
    """The kernel's function, rewritten. Its frames have the file and lines of the source."""
    function: Function | None = getattr(kernel.fn, _REWRITTEN, None)
    if function is None:
        function = _translate(as_jit_function(kernel))
        setattr(kernel.fn, _REWRITTEN, function)
    return function


def _translate(kernel: Any) -> Function:
    original = kernel.fn
    file, line = get_jit_fn_file_line(kernel)
    definition = ast.increment_lineno(kernel.parse(), line - 1).body[0]
    outer = inspect.getclosurevars(original).nonlocals
    variables = {*original.__code__.co_varnames, *original.__code__.co_cellvars}
    module = syntax.rewrite(definition, list(_HELPERS), variables, list(outer))
    namespace: dict[str, Any] = {}
    exec(compile(module, file, "exec"), original.__globals__, namespace)
    function: FunctionType = namespace["make"](*_HELPERS.values(), *outer.values())
    function.__code__ = function.__code__.replace(co_name=original.__name__)
    function.__qualname__ = original.__qualname__
    function.__defaults__ = plain(original.__defaults__)
    return function


def _combiner(kernel: Any) -> Function:
    """A function that combines elements, as NumPy's if it is one of Triton's own."""
    if kernel.fn.__module__ == _STANDARD and kernel.fn.__name__ in reductions.UFUNCS:
        return reductions.UFUNCS[kernel.fn.__name__]
    return runnable(kernel)


def _reduce(input: Any, axis: int | None, combine_fn: Any, keep_dims: bool = False) -> Any:
    return reductions.reduce(input, axis, _combiner(combine_fn), keep_dims)


def _scan(input: Any, axis: int, combine_fn: Any, reverse: bool = False) -> Any:
    return reductions.scan(input, axis, _combiner(combine_fn), reverse)


def _reduce_with_indices(input: Value, axis: int, combine_fn: Any, keep_dims: bool = False) -> Any:
    return reductions.extreme(input, axis, "argmax" in combine_fn.fn.__name__, keep_dims)


def _max(input: Value, *args: Any, propagate_nan: bool = False, **named: Any) -> Any:
    """`tl.max`, with triton-ascend's `propagate_nan`."""
    result = runnable(tl.max)(input, *args, **named)
    if not propagate_nan or type(result) is not Value or not input.dtype.is_floating():
        return result
    is_nan = semantic.cast(libdevice.FUNCTIONS["isnan"](input), tl.int32)
    return language.where(semantic.cast(_max(is_nan, *args, **named), tl.int1), np.nan, result)


_REPLACEMENTS: list[tuple[Any, Function]] = [
    *language.REPLACEMENTS,
    *((getattr(tl, n), f) for n, f in libdevice.FUNCTIONS.items() if hasattr(tl, n)),
    (tl.associative_scan, _scan),
    (tl.core._reduce_with_indices, _reduce_with_indices),
    (tl.max, _max),
    (tl.reduce, _reduce),
    (tl.static_print, print),
]
# By the `id` of what a kernel calls: that, to keep it alive, and what runs in its place.
_callees = {id(theirs): (theirs, ours) for theirs, ours in _REPLACEMENTS}


def _callee(function: Any) -> Function:
    """What runs when a kernel calls `function`."""
    if known := _callees.get(id(function)):
        return known[1]
    if isinstance(function, _KERNELS):
        return runnable(function)
    if isinstance(function, tl.constexpr):
        return _callee(function.value)
    if type(function) is not FunctionType:
        return lambda *args, **named: plain(function(*args, **named))
    resolved: Function = function
    if function.__module__ == "triton.language.extra.libdevice":  # It only declares its functions.
        resolved = _callee(getattr(libdevice, function.__name__))
    elif "_semantic" in inspect.signature(function).parameters:
        resolved = lambda *args, **named: plain(function(*args, **named, _semantic=semantic))  # noqa: E731
    _callees[id(function)] = (function, resolved)
    return resolved


@functools.cache
def _tensor_method(name: str) -> Function:
    if name in extension.METHODS:
        return extension.METHODS[name]
    member = getattr(tl.tensor, name)
    return _callee(getattr(tl, name, member))  # Most only forward to the function of their name.


def _method(owner: Any, name: str) -> Function:
    """What runs when a kernel calls `owner.name`."""
    if type(owner) is Value:
        return functools.partial(_tensor_method(name), owner)
    if type(owner) is not ModuleType:
        owner = plain(owner)
        if isinstance(owner, tl.core.base_value):
            return functools.partial(_callee(getattr(type(owner), name)), owner)
    return _callee(_attribute(owner, name))


def _attribute(owner: Any, name: str) -> Any:
    if type(owner) is Value:
        if name == "shape":
            return owner.sizes
        if name == "T":
            return semantic.permute(owner, (1, 0))
    elif type(owner) is not ModuleType:
        owner = plain(owner)
        if name == "value" and not hasattr(owner, name):  # A compiled kernel has a `constexpr`.
            return owner
    return plain(getattr(owner, name))


_HELPERS: dict[str, Function] = {
    **operators.BINARY,
    **operators.UNARY,
    "assert": language.device_assert,
    "assigned": operators.assigned,
    "attribute": _attribute,
    "boolean": operators.boolean,
    "callee": _callee,
    "method": _method,
    "plain": plain,
    "truth": operators.truth,
    "unpacked": lambda values: map(operators.assigned, values),
}
