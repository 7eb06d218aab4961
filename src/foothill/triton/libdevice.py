"""Elementwise mathematics: `tl.math`, and what becomes `triton.language.extra.cann.libdevice`.

As in triton-ascend, they take half precision too. It is computed in float32, and rounded once.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import triton.language as tl

from foothill._base import missing
from foothill.triton.semantic import semantic, to_tensor
from foothill.triton.values import Array, Value, converted, make, widened


def _from_torch(function: Callable[[torch.Tensor], torch.Tensor]) -> Callable[[Array], Array]:
    return lambda x: function(torch.from_numpy(x.copy())).numpy()


def _round_half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


_NUMPY_NAMES = (
    "ceil copysign cos cosh exp exp2 expm1 floor fmod hypot isinf isnan log log10 log1p log2 "
    "reciprocal signbit sin sinh sqrt tan tanh trunc"
)
_FORMULAS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _NUMPY_NAMES.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("cos", "sin", "tan", "tan2")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("cosh", "sinh", "tanh")},
    "cyl_bessel_i0": np.i0,
    "div_rn": np.divide,
    "erf": _from_torch(torch.erf),
    "erfinv": _from_torch(torch.erfinv),
    "fast_dividef": np.divide,
    "fast_expf": np.exp,
    "finitef": np.isfinite,
    "fma": lambda x, y, z: x.astype(np.float64) * y + z,
    "isfinited": np.isfinite,
    "lgamma": _from_torch(torch.lgamma),
    "nearbyint": np.rint,
    "pow": np.power,
    "relu": lambda x: np.maximum(x, 0),
    "rint": np.rint,
    "round": _round_half_away,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sqrt_rn": np.sqrt,
}


def _elementwise(name: str, formula: Callable[..., Array]) -> Callable[..., Value]:
    def function(*operands: Any, **named: Any) -> Value:
        first, *others = map(to_tensor, (*operands, *named.values()))
        for other in others:
            first = semantic.binary_op_type_checking_impl(first, other)[0]
        if not first.dtype.is_floating():
            if name == "ceil":
                return first
            raise ValueError(f"Expected a floating dtype for {name} but got {first.dtype}")
        data = formula(*(widened(semantic.cast(x, first.dtype).data) for x in (first, *others)))
        if data.dtype == bool:
            return make(data, tl.int1, first.is_block)
        return make(converted(data, first.data.dtype), first.dtype, first.is_block)

    function.__name__ = function.__qualname__ = name
    function.__triton_builtin__ = True  # type: ignore[attr-defined]  # Lets a kernel be hashed.
    return function


FUNCTIONS = {name: _elementwise(name, formula) for name, formula in _FORMULAS.items()}


def __getattr__(name: str) -> Any:
    if name in FUNCTIONS:
        return FUNCTIONS[name]
    if name in ("abs", "fdiv", "flip", "umulhi"):
        return getattr(tl, name)
    raise AttributeError(missing.message(f"triton.language.extra.cann.libdevice.{name}"))
