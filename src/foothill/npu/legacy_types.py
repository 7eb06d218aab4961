"""`torch.npu.FloatTensor`, `FloatStorage` and their kin: constructors, and types to test for."""

from __future__ import annotations

import functools
import warnings
from typing import Any

import torch


class tensortype(type):
    """The metaclass of these types. It has the name of PyTorch's, which torch.compile looks for."""

    __module__ = "torch"

    dtype: torch.dtype
    layout = torch.strided
    is_npu = True
    is_sparse = False

    @property
    def __name__(cls) -> str:  # type: ignore[override]
        return cls.__qualname__

    def __call__(cls, *args: Any, **kwargs: Any) -> torch.Tensor:
        """A tensor of this dtype on the current card, from data or from sizes."""
        _warn_once()
        tensor: torch.Tensor = torch.empty(0, dtype=cls.dtype, device="npu").new(*args, **kwargs)
        return tensor

    def __instancecheck__(cls, instance: object) -> bool:
        return (
            isinstance(instance, torch.Tensor)
            and instance.device.type == "npu"
            and instance.dtype == cls.dtype
        )


@functools.cache
def _warn_once() -> None:
    warnings.warn(
        "The torch.npu.*DtypeTensor constructors are no longer recommended. "
        "Use torch.tensor(data, dtype=..., device='npu').",
        stacklevel=3,
    )


def _define(name: str, dtype: torch.dtype) -> tensortype:
    # Tensor.type() parses the name that a class was created with, so that must be the full one.
    members = {"__module__": "torch.npu", "__qualname__": name, "dtype": dtype}
    members["__doc__"] = f"Deprecated. Makes a tensor of {dtype} on npu, or tests for one."
    return tensortype(f"torch.npu.{name}", (), members)


BFloat16Tensor = _define("BFloat16Tensor", torch.bfloat16)
BoolTensor = _define("BoolTensor", torch.bool)
ByteTensor = _define("ByteTensor", torch.uint8)
CharTensor = _define("CharTensor", torch.int8)
DoubleTensor = _define("DoubleTensor", torch.float64)
FloatTensor = _define("FloatTensor", torch.float32)
HalfTensor = _define("HalfTensor", torch.float16)
IntTensor = _define("IntTensor", torch.int32)
LongTensor = _define("LongTensor", torch.int64)
ShortTensor = _define("ShortTensor", torch.int16)


def _define_storage(name: str, dtype: torch.dtype) -> type:
    # PyTorch takes the device from the last part of the module's name.
    members = {"__module__": "torch.npu", "dtype": dtype, "_dtype": dtype}
    members["__doc__"] = f"Deprecated. Makes a typed storage of {dtype} on npu, or tests for one."
    return type(name, (torch.storage._LegacyStorage,), members)


BFloat16Storage = _define_storage("BFloat16Storage", BFloat16Tensor.dtype)
BoolStorage = _define_storage("BoolStorage", BoolTensor.dtype)
ByteStorage = _define_storage("ByteStorage", ByteTensor.dtype)
CharStorage = _define_storage("CharStorage", CharTensor.dtype)
DoubleStorage = _define_storage("DoubleStorage", DoubleTensor.dtype)
FloatStorage = _define_storage("FloatStorage", FloatTensor.dtype)
HalfStorage = _define_storage("HalfStorage", HalfTensor.dtype)
IntStorage = _define_storage("IntStorage", IntTensor.dtype)
LongStorage = _define_storage("LongStorage", LongTensor.dtype)
ShortStorage = _define_storage("ShortStorage", ShortTensor.dtype)
