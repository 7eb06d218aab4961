"""Keeps each matmul's deterministic level through AOTAutograd.

A `deterministic` scope leaves two calls in Dynamo's graph. They run while AOTAutograd traces that
graph, and are absent from its result. So each matmul, forward or backward, becomes an op that holds
the level at which it was traced. That also keeps Inductor from rewriting it in a way that depends
on its shape.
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
_MATMULS = ("mm", "bmm", "mv", "addmm", "baddbmm", "addmv")

_library = torch.library.Library("foothill", "FRAGMENT")
_library.define("matmul_at_level(str op, Tensor[] operands, Scalar[] factors, int level) -> Tensor")


def _matmul_at_level(op: str, operands: list[torch.Tensor], factors: list[Any], level: int) -> Any:
    with scope.deterministic(level):
        return _plain_matmul(op, operands, factors)


def _plain_matmul(op: str, operands: list[torch.Tensor], factors: list[Any], level: int = 0) -> Any:
    keywords = dict(zip(("beta", "alpha"), factors, strict=False))
    return getattr(torch.ops.aten, op).default(*operands, **keywords)


_library.impl("matmul_at_level", _matmul_at_level, "PrivateUse1")
torch.library.register_fake("foothill::matmul_at_level", _plain_matmul, lib=_library)


def _decompose_matmul(
    op: str, otherwise: Callable[..., Any] | None, outer: int, *operands: Any, **factors: Any
) -> Any:
    """Traces a matmul as `matmul_at_level` where the level matters, and else as usual."""
    level = _C.deterministic_level()
    if operands[0].device.type != "npu" or max(level, outer) < _FIRST_LEVEL_WITH_OWN_KERNEL:
        return otherwise(*operands, **factors) if otherwise else NotImplemented
    scalars = [factors.get("beta", 1), factors.get("alpha", 1)] if "add" in op else []
    return torch.ops.foothill.matmul_at_level(op, list(operands), scalars, level)


@contextlib.contextmanager
def compiling(decompositions: Decompositions) -> Iterator[dict[Any, Callable[..., Any]]]:
    """Guards the compiled code on the level, and yields the decompositions to trace with."""
    install_npu_deterministic_level_guard()
    outer, depth = _C.deterministic_level(), _C.deterministic_scope_depth()
    table = dict(decompositions)
    for op in _MATMULS:
        overload = getattr(torch.ops.aten, op).default
        table[overload] = functools.partial(_decompose_matmul, op, table.get(overload), outer)
    try:
        yield table
    finally:
        _C.leave_deterministic_scopes(depth)  # A trace that fails may stop inside a scope.
