"""What the constants, functions and methods of ATen and of CANN's base library give.

Anything that is not here, and has no source, is unknown, and so refuses nothing.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from kernel_limits.values import NULL, POSITIVE, UNKNOWN, Tensor, Wrapped, truth

# The table's name for a dtype, and PyTorch's, CANN's and c10's.
DTYPES = {
    "bool": (torch.bool, "BOOL", "Bool"),
    "u8": (torch.uint8, "UINT8", "Byte"),
    "u16": (torch.uint16, "UINT16", "UInt16"),
    "u32": (torch.uint32, "UINT32", "UInt32"),
    "u64": (torch.uint64, "UINT64", "UInt64"),
    "i8": (torch.int8, "INT8", "Char"),
    "i16": (torch.int16, "INT16", "Short"),
    "i32": (torch.int32, "INT32", "Int"),
    "i64": (torch.int64, "INT64", "Long"),
    "f16": (torch.float16, "FLOAT16", "Half"),
    "bf16": (torch.bfloat16, "BF16", "BFloat16"),
    "f32": (torch.float32, "FLOAT", "Float"),
    "f64": (torch.float64, "DOUBLE", "Double"),
    "c32": (torch.complex32, "COMPLEX32", "ComplexHalf"),
    "c64": (torch.complex64, "COMPLEX64", "ComplexFloat"),
    "c128": (torch.complex128, "COMPLEX128", "ComplexDouble"),
    "e4m3": (torch.float8_e4m3fn, "FLOAT8_E4M3FN", "Float8_e4m3fn"),
    "e5m2": (torch.float8_e5m2, "FLOAT8_E5M2", "Float8_e5m2"),
    "e8m0": (torch.float8_e8m0fnu, "FLOAT8_E8M0", "Float8_e8m0fnu"),
}
_TORCH = {name: row[0] for name, row in DTYPES.items()}
# CANN and PyTorch promote these alike.
_CLASSIC = set(DTYPES) - {"u16", "u32", "u64", "c32", "e4m3", "e5m2", "e8m0"}


class Chip(NamedTuple):
    """How the vendor's code tells a family: torch_npu's number, and CANN's two."""

    torch_npu: int
    soc: int
    architecture: int


_CANN_SOCS = ["910", "910B", "910_93", "950", "910E", "310", "310P", "310B", "310C", "610LITE"]
CHIPS = {
    "910A": Chip(102, 0, 1001),
    "310P": Chip(202, 6, 2002),
    "310B": Chip(243, 7, 3002),
    "910B": Chip(221, 1, 2201),
    "910_93": Chip(250, 2, 2201),
    "950": Chip(260, 3, 3510),
}

_CONSTANTS: dict[str, Any] = {"ACLNN_SUCCESS": 0, "ACL_SUCCESS": 0, "nullopt": NULL}
_CONSTANTS |= {f"ASCEND{name}": number for number, name in enumerate(_CANN_SOCS)}
_CONSTANTS |= {"Ascend910B1": 220, "Ascend310P1": 200, "Ascend310B1": 240, "Ascend950": 260}
_CONSTANTS |= {"Ascend910_9391": 250, "Ascend910PremiumA": 100, "Ascend910B": 104}
_CONSTANTS |= {"Ascend310B4": 243, "Ascend310P4": 203, "Ascend910B4_1": 225, "MAX_DIM_NUM": 25}
for _name, (_, _cann, _c10) in DTYPES.items():
    _CONSTANTS |= dict.fromkeys((f"DT_{_cann}", f"ACL_{_cann}", _c10, f"k{_c10}"), _name)


def constant(name: str) -> Any:
    if name in _CONSTANTS:
        return _CONSTANTS[name]
    if name.startswith("ACLNN_ERR"):
        return 1
    if architecture := re.fullmatch(r"DAV_(\d+)", name):
        return int(architecture[1])
    return name if name.startswith("DT_") else UNKNOWN


_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_COMPARISONS |= {"==": operator.eq, "!=": operator.ne}


def binary(symbol: str, left: Any, right: Any) -> Any:
    if isinstance(left, int) and isinstance(right, int):
        function = _ARITHMETIC.get(symbol) or _COMPARISONS.get(symbol)
        return function(left, right) if function else UNKNOWN
    if symbol not in _COMPARISONS:
        return UNKNOWN
    compare = _COMPARISONS[symbol]
    if (left, right) in ((POSITIVE, 0), (0, POSITIVE)):
        return compare(left is POSITIVE, right is POSITIVE)
    if symbol not in ("==", "!="):
        return UNKNOWN
    if isinstance(left, str) and isinstance(right, str):
        return compare(left, right)
    if NULL in (left, right) and UNKNOWN not in (truth(left), truth(right)):
        return compare(left, right)
    return UNKNOWN


def dtype_of(thing: Any) -> Any:
    """Of a tensor, of tensor options, or of a dtype."""
    if isinstance(thing, Tensor):
        return thing.dtype
    if isinstance(thing, Wrapped):
        return thing.content if thing.kind == "options" else UNKNOWN
    return thing if isinstance(thing, str) else UNKNOWN


def _is(test: Callable[[torch.dtype], bool]) -> Callable[[Any], Any]:
    return lambda thing: test(_TORCH[name]) if (name := dtype_of(thing)) in _CLASSIC else UNKNOWN


_is_floating = _is(lambda dtype: dtype.is_floating_point)
_is_complex = _is(lambda dtype: dtype.is_complex)


def _is_integral(dtype: Any, with_bool: Any = False) -> Any:
    if dtype == "bool":
        return truth(with_bool)
    return _is(lambda each: not each.is_floating_point and not each.is_complex)(dtype)


def _promote(first: Any, second: Any) -> Any:
    if first == second:
        return dtype_of(first)
    if not {first, second} <= _CLASSIC:
        return UNKNOWN
    promoted = torch.promote_types(_TORCH[first], _TORCH[second])
    return next(name for name, dtype in _TORCH.items() if dtype == promoted)


def _result_type(*tensors: Any) -> Any:
    """Only of tensors that agree: otherwise it depends on which have dimensions."""
    dtypes = {element(each).dtype if _is_list(each) else dtype_of(each) for each in tensors}
    return dtypes.pop() if len(dtypes) == 1 else UNKNOWN


def _can_cast(source: Any, target: Any) -> Any:
    return (
        torch.can_cast(_TORCH[source], _TORCH[target]) if {source, target} <= _CLASSIC else UNKNOWN
    )


def _contains(members: Any, thing: Any) -> Any:
    if type(members) is not tuple or not all(isinstance(e, str | int) for e in (*members, thing)):
        return UNKNOWN
    return thing in members


def _position(members: Any, thing: Any) -> Any:
    return {True: "found", False: "end"}.get(_contains(members, thing), UNKNOWN)


def _is_host_scalar(tensor: Any) -> Any:
    return False if isinstance(tensor, Tensor) and tensor.on_card is True else UNKNOWN


def _on_card(thing: Any, rank: Any = UNKNOWN) -> Tensor:
    return Tensor(dtype_of(thing), rank, on_card=True)


def _like(tensor: Any, *_: Any) -> Any:
    return _on_card(tensor, tensor.rank) if isinstance(tensor, Tensor) else UNKNOWN


def _cast(tensor: Any, dtype: Any, *_: Any) -> Any:
    return tensor._replace(dtype=dtype_of(dtype)) if isinstance(tensor, Tensor) else UNKNOWN


def _allocate(*arguments: Any) -> Tensor:
    """From a tensor to copy, or from sizes and options."""
    described = [each for each in arguments if dtype_of(each) is not UNKNOWN]
    is_plain = len(arguments) == 1 or (len(described) == 1 and described[0] is arguments[1])
    return _on_card(described[0] if described and is_plain else UNKNOWN)


def _is_list(thing: Any) -> bool:
    return isinstance(thing, Wrapped) and thing.kind == "list"


def element(container: Any, *_: Any) -> Any:
    if _is_list(container):
        return container.content
    return POSITIVE if isinstance(container, Wrapped) and container.kind == "shape" else UNKNOWN


def _size(thing: Any, *dimension: Any) -> Any:
    if isinstance(thing, Wrapped) and thing.kind == "shape":
        return thing.content
    return POSITIVE if _is_list(thing) or isinstance(thing, Tensor) else UNKNOWN


def _named(table: dict[str, Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
    return {name: function for names, function in table.items() for name in names.split()}


FUNCTIONS = _named(
    {
        "CheckType": lambda dtype, members: _contains(members, dtype),
        "find": lambda members, _end, thing: _position(members, thing),
        "PromoteType promoteTypes promote_types": _promote,
        "result_type": _result_type,
        "CanCast canCast": _can_cast,
        "IsFloatingType isFloatingType": _is_floating,
        "IsComplexType isComplexType": _is_complex,
        "IsIntegralType isIntegralType": _is_integral,
        "IsNullptr": lambda pointer, *_: binary("==", pointer, NULL),
        "IsCPUScalar is_scalar_wrapped_to_tensor": _is_host_scalar,
        "is_npu": lambda thing: thing.on_card if isinstance(thing, Tensor) else UNKNOWN,
        "Contiguous": _like,
        "Cast npu_dtype_cast _npu_dtype_cast": _cast,
        "Reshape Transpose ReFormat TransData": lambda tensor, *_: _on_card(tensor),
        "apply_tensor apply_tensor_without_format": _allocate,
        "static_cast const_cast move typeMetaToScalarType ToOpDataType": lambda thing: thing,
        "convert_to_acl_data_type": dtype_of,
        "value_or_else": lambda given, _: given if dtype_of(given) is not UNKNOWN else UNKNOWN,
        # The table is for a current CANN, on the aclnn route, with tensors in plain formats.
        "check_aclnn_kernel_available IsGteCANNVersion CheckJitDisable": lambda *_: True,
        "IsOpInputBaseFormat CheckForbidInternalFormat": lambda *_: True,
        "IsPrivateFormat is_nd_nz_format is_nz_format": lambda *_: False,
        # The record of `var` and `std` leaves a fractional correction unjudged.
        "correction_fits_aclnn_int64": lambda *_: True,
    }
)

# These get the chip first.
CHIP_FUNCTIONS = _named(
    {
        "c10_npu::GetSocVersion": lambda chip: chip.torch_npu,
        "IsAclnnOnly": lambda chip: chip.torch_npu >= CHIPS["950"].torch_npu,
        "GetCurrentPlatformInfo": lambda chip: chip,
        "IsRegBase": lambda chip, *given: binary("==", (*given, chip.architecture)[0], 3510),
        # Before the 910B, torch_npu lets float32 products drop to float16.
        "get_cube_math_type_with_passthrough": lambda chip: 2 if chip.torch_npu < 220 else 0,
    }
)

_TENSOR_METHODS = _named(
    {
        "scalar_type dtype GetDataType": dtype_of,
        "options": lambda tensor: Wrapped("options", tensor.dtype),
        "dim ndimension": lambda tensor: tensor.rank,
        "sizes GetViewShape": lambda tensor: Wrapped("shape", tensor.rank),
        "numel Numel size Size": lambda *_: POSITIVE,
        "defined has_value": lambda _: True,
        "is_complex": _is_complex,
        "is_floating_point": _is_floating,
        "value value_or contiguous clone": lambda tensor, *_: tensor,
        "to toType": _cast,
        "view reshape expand transpose permute squeeze unsqueeze": (
            lambda tensor, *_: tensor._replace(rank=UNKNOWN)
        ),
    }
)
_METHODS = _named(
    {
        "IsEmpty": lambda _: False,
        "GetShapeSize": lambda _: POSITIVE,
        "GetSocVersion": lambda chip: chip.soc if isinstance(chip, Chip) else UNKNOWN,
        "GetCurNpuArch": lambda chip: chip.architecture if isinstance(chip, Chip) else UNKNOWN,
        "GetDimNum size Size": _size,
        "IsScalar": lambda shape: binary("==", _size(shape), 0),
        "empty": lambda thing: binary("==", _size(thing), 0),
        "GetDim at front back": element,
        "dtype": lambda options, *given: Wrapped("options", *given) if given else dtype_of(options),
        "AllocTensor": lambda _, *given: _on_card(next((e for e in given if e in DTYPES), UNKNOWN)),
        "begin cbegin": lambda members: members,
        "end cend": lambda _: "end",
        "find": _position,
        "count": _contains,
        "get": lambda _: UNKNOWN,
        "device layout pinned_memory": lambda options, _: options,
        "has_value": lambda thing: True if isinstance(thing, str) else UNKNOWN,
        "value value_or": lambda thing, *_: thing if isinstance(thing, str) else UNKNOWN,
    }
)


def knows_method(name: str) -> bool:
    return name in _TENSOR_METHODS or name in _METHODS


def method(name: str, receiver: Any, *arguments: Any) -> Any:
    if isinstance(receiver, Tensor) and name in _TENSOR_METHODS:
        return _TENSOR_METHODS[name](receiver, *arguments)
    return _METHODS[name](receiver, *arguments) if name in _METHODS else UNKNOWN
