"""Carries deterministic levels through AOTAutograd, on the ops that they govern.

A scope leaves two calls in Dynamo's graph. They really run while AOTAutograd traces that graph, and
then vanish. So each matrix product, forward or backward, is given the level that it finds when it
is traced. That also keeps Inductor from rewriting it in a way that depends on its shape.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from foothill import _C
from foothill.compiler.guard import install_npu_deterministic_level_guard
from foothill.npu.npugraph_ex import scope

Decompositions = Mapping[Any, Callable[..., Any]]

_FIRST_LEVEL_WITH_OWN_KERNEL = 2
_PRODUCTS = ("mm", "bmm", "mv", "addmm", "baddbmm", "addmv")

_library = torch.library.Library("foothill", "FRAGMENT")
_library.define("product(str op, Tensor[] operands, Scalar[] factors, int level) -> Tensor")


def _product(op: str, operands: list[torch.Tensor], factors: list[Any], level: int) -> Any:
    with scope.deterministic(level):
        return _call(op, operands, factors)


def _call(op: str, operands: list[torch.Tensor], factors: list[Any], level: int = 0) -> Any:
    keywords = dict(zip(("beta", "alpha"), factors, strict=False))
    return getattr(torch.ops.aten, op).default(*operands, **keywords)


_library.impl("product", _product, "PrivateUse1")
torch.library.register_fake("foothill::product", _call, lib=_library)


def _carry(
    op: str, otherwise: Callable[..., Any] | None, outer: int, *operands: Any, **factors: Any
) -> Any:
    level = _C.deterministic_level()
    if operands[0].device.type != "npu" or max(level, outer) < _FIRST_LEVEL_WITH_OWN_KERNEL:
        return otherwise(*operands, **factors) if otherwise else NotImplemented
    scalars = [factors.get("beta", 1), factors.get("alpha", 1)] if "add" in op else []
    return torch.ops.foothill.product(op, list(operands), scalars, level)


@contextlib.contextmanager
def compiling(decompositions: Decompositions) -> Iterator[dict[Any, Callable[..., Any]]]:
    """For a backend to trace under. Guards on the level, and gives the decompositions to use."""
    install_npu_deterministic_level_guard()
    outer, depth = _C.deterministic_level(), _C.deterministic_scope_depth()
    table = dict(decompositions)
    for op in _PRODUCTS:
        overload = getattr(torch.ops.aten, op).default
        table[overload] = functools.partial(_carry, op, table.get(overload), outer)
    try:
        yield table
    finally:
        _C.leave_deterministic_scopes(depth)  # A trace that fails may stop inside a scope.
