"""Python's operators on a kernel's values.

Triton takes some 30 µs to work out the types of one operation, and the result depends only on the
operands' types. So it is asked once for each pair, and after that NumPy is called directly.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import triton.language as tl

from foothill.triton.semantic import semantic, to_tensor
from foothill.triton.values import ADDRESS, Array, Value, make, numpy_dtype, plain

Operator = Callable[[Any, Any], Any]

_NUMBERS = {bool: tl.int1, int: tl.int32, float: tl.float32}


def _is_number(dtype: Any) -> bool:
    return not dtype.is_bool() and not dtype.is_fp8()


def _is_integer(dtype: Any) -> bool:
    return dtype.is_int() and not dtype.is_bool()


def _is_float(dtype: Any) -> bool:
    return bool(dtype.is_standard_floating())


def _is_bits(dtype: Any) -> bool:
    return bool(dtype.is_int())


def common_type(left: Any, right: Any, weak_numbers: bool = True, divides: bool = False) -> Any:
    """The type that Triton computes in, or None for a pair that is left to Triton."""
    described = []
    for operand in (left, right):
        is_tensor = type(operand) is Value
        dtype = operand.dtype if is_tensor else _NUMBERS.get(type(operand))
        if dtype is None or dtype.is_ptr():
            return None
        described += [dtype, weak_numbers and not is_tensor]
    try:
        return semantic.computation_type_impl(*described, divides)
    except TypeError:
        return None


def shortcut(
    function: Callable[[Array, Array], Array],
    accepts: Callable[[Any], bool],
    fallback: Operator,
    *,
    weak_numbers: bool = True,
    divides: bool = False,
    result: Any = None,
) -> Operator:
    """An operation that is `function` where `accepts` the common type, and `fallback` elsewhere.

    With `weak_numbers`, a Python number takes the type of the tensor beside it.
    """
    plans: dict[tuple[Any, Any], Any] = {}

    def plan_for(left: Any, right: Any) -> Any:
        common = common_type(left, right, weak_numbers, divides)
        if common is None or not accepts(common):
            return ()
        return numpy_dtype(common), result or common

    def apply(left: Any, right: Any) -> Any:
        if type(left) is Value:
            left_key, x, is_block = left.dtype.name, left.data, left.is_block
        elif type(right) is Value:
            left_key, x, is_block = type(left), left, False
        else:
            return fallback(left, right)
        if type(right) is Value:
            right_key, y, is_block = right.dtype.name, right.data, is_block or right.is_block
        else:
            right_key, y = type(right), right
        plan = plans.get((left_key, right_key))
        if plan is None:
            plan = plans[left_key, right_key] = plan_for(left, right)
        if plan:
            held, dtype = plan
            try:
                return make(function(np.asarray(x, held), np.asarray(y, held)), dtype, is_block)
            except (OverflowError, ValueError):
                pass  # A number or a shape does not fit. Triton widens it, or says so.
        return fallback(left, right)

    return apply


def by_triton(name: str) -> Operator:
    """Python's operator of that name, as Triton's compiler applies it."""
    on_numbers = getattr(operator, f"__{name}__")
    forward, reverse = (getattr(tl.tensor, f"__{r}{name}__") for r in ("", "r"))

    def apply(left: Any, right: Any) -> Any:
        if type(left) is Value:
            return plain(forward(left, right, _semantic=semantic))
        if type(right) is Value:
            return plain(reverse(right, left, _semantic=semantic))
        return on_numbers(left, right)

    return apply


_triton_add = by_triton("add")


def _offset_pointer(left: Any, right: Any) -> Any:
    """`pointer + offset`, which is the commonest operation of all. Any other sum is Triton's."""
    if type(left) is Value and left.data is not None and left.dtype.is_ptr():
        step = left.dtype.element_ty.itemsize or 1  # A boolean takes a byte.
        if type(right) is int:
            return make(left.data + np.uint64(right * step % 2**64), left.dtype, left.is_block)
        if type(right) is Value and right.data.dtype.kind in "iu" and not right.dtype.is_ptr():
            data = left.data + right.data.astype(ADDRESS) * step
            return make(data, left.dtype, left.is_block or right.is_block)
    return _triton_add(left, right)


def _divide_toward_zero(x: Array, y: Array) -> Array:
    quotient: Array = (x - np.fmod(x, y)) // y
    return quotient


def _comparison(name: str, function: Callable[[Array, Array], Array]) -> Operator:
    return shortcut(function, _is_number, by_triton(name), weak_numbers=False, result=tl.int1)


BINARY: dict[str, Operator] = {
    "Add": shortcut(np.add, _is_number, _offset_pointer),
    "Sub": shortcut(np.subtract, _is_number, by_triton("sub")),
    "Mult": shortcut(np.multiply, _is_number, by_triton("mul")),
    "Div": shortcut(np.divide, _is_float, by_triton("truediv"), divides=True),
    "FloorDiv": shortcut(_divide_toward_zero, _is_integer, by_triton("floordiv"), divides=True),
    "Mod": shortcut(np.fmod, _is_number, by_triton("mod"), divides=True),
    "BitAnd": shortcut(np.bitwise_and, _is_bits, by_triton("and")),
    "BitOr": shortcut(np.bitwise_or, _is_bits, by_triton("or")),
    "BitXor": shortcut(np.bitwise_xor, _is_bits, by_triton("xor")),
    "LShift": shortcut(np.left_shift, _is_integer, by_triton("lshift")),
    # As with a division, operands of which only one has a sign are left to Triton.
    "RShift": shortcut(np.right_shift, _is_integer, by_triton("rshift"), divides=True),
    "Lt": _comparison("lt", np.less),
    "LtE": _comparison("le", np.less_equal),
    "Gt": _comparison("gt", np.greater),
    "GtE": _comparison("ge", np.greater_equal),
    "Eq": _comparison("eq", np.equal),
    "NotEq": _comparison("ne", np.not_equal),
}
"""By the name of the operator's class in `ast`."""

UNARY: dict[str, Callable[[Any], Any]] = {
    "USub": lambda x: BINARY["Sub"](0, x) if type(x) is Value else -x,
    "Invert": lambda x: semantic.invert(x) if type(x) is Value else ~x,
    "Not": lambda x: semantic.not_(x) if type(x) is Value else not x,
}


def truth(condition: Any) -> bool:
    """Whether an `if` or a `while` takes its branch."""
    if type(condition) is not Value:
        return bool(condition)
    if condition.data.size > 1:
        raise ValueError("Boolean value of Tensor with more than one value is ambiguous")
    return bool(condition.data)


def boolean(is_or: bool, *operands: Callable[[], Any]) -> Any:
    """`and` or `or`. Only a constant cuts the evaluation short: tensors combine by element."""
    result = None
    for operand in operands:
        value = operand()
        if type(value) is not Value:
            if bool(value) == is_or:
                return value
        elif result is None:
            result = value
        else:
            combine = BINARY["BitOr" if is_or else "BitAnd"]
            result = combine(semantic.cast(result, tl.int1), semantic.cast(value, tl.int1))
    return value if result is None else result


def assigned(value: Any) -> Any:
    """What a variable holds after an assignment: a number becomes a tensor."""
    return to_tensor(value) if type(value) in _NUMBERS else value
