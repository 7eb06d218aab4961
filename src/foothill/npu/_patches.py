"""The patches that PyTorch's tensors, storages and ops need in order to work on npu."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.multiprocessing import reductions
from torch.utils.dlpack import DLDeviceType

from foothill import _C
from foothill._base import missing
from foothill._compat import patches
from foothill.npu import _fake_tensors

PATCHES = patches.Group(patches.ON_ACTIVATION)


@PATCHES.add("torch.Tensor.__dlpack_device__")
def _name_the_dlpack_device() -> None:
    """PyTorch knows the device only as "privateuse1" here, and refuses it under any other name."""
    original = torch.Tensor.__dlpack_device__

    def __dlpack_device__(self: torch.Tensor) -> tuple[enum.IntEnum, int]:
        if self.device.type == "npu" and not torch.overrides.has_torch_function_unary(self):
            return DLDeviceType.kDLExtDev, self.device.index
        return original(self)

    torch.Tensor.__dlpack_device__ = __dlpack_device__  # type: ignore[method-assign]


@PATCHES.add("multiprocessing.reduction.ForkingPickler._extra_reducers")
def _send_storages_through_the_host() -> None:
    """PyTorch's reducer would try to move device memory into the host's shared memory."""
    ForkingPickler.register(torch.UntypedStorage, _reduce_storage)


def _reduce_storage(storage: torch.UntypedStorage) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    if storage.device.type != "npu":
        return reductions.reduce_storage(storage)  # type: ignore[no-any-return]
    # The bytes travel in the pickle. A temporary in shared memory could be gone before it is read.
    data = bytearray(storage.nbytes())
    _storage_over(data).copy_(storage)
    return _storage_on, (data, storage.device)


def _storage_over(data: bytearray) -> torch.UntypedStorage:
    host = torch.frombuffer(data, dtype=torch.uint8) if data else torch.empty(0, device="cpu")
    return host.untyped_storage()


def _storage_on(data: bytearray, device: torch.device) -> Any:
    return _storage_over(data).to(device=device)


@PATCHES.add("torch.nn.parameter.UninitializedTensorMixin._allowed_methods")
def _let_lazy_modules_move() -> None:
    """An uninitialised parameter allows only the methods in this list, which lacks `npu`."""
    torch.nn.parameter.UninitializedTensorMixin._allowed_methods.append(  # type: ignore[attr-defined]
        torch.Tensor.npu  # type: ignore[attr-defined]
    )


@PATCHES.add("torch._tensor_str._tensor_str")
def _print_from_the_host() -> None:
    """Formatting casts to float64, which the chip would warn of. The vendor copies first, too."""
    original = torch._tensor_str._tensor_str

    def _tensor_str(self: torch.Tensor, indent: int) -> Any:
        return original(self.cpu() if self.device.type == "npu" else self, indent)  # type: ignore[no-untyped-call]

    torch._tensor_str._tensor_str = _tensor_str


@PATCHES.add("torch.Tensor.tolist", "torch.Tensor.numpy")
def _check_reads_of_pinned_memory() -> None:
    """These two reach a tensor's memory without an op, so the race checker would not see them."""
    base = torch._C.TensorBase

    @functools.wraps(base.tolist)
    def tolist(self: torch.Tensor) -> Any:
        if _C.any_download():
            _C.check_tensor_read("tolist", self)
        return base.tolist(self)

    @functools.wraps(base.numpy)
    def numpy(self: torch.Tensor, *, force: bool = False) -> Any:
        array = base.numpy(self, force=force) if force else base.numpy(self)
        if not _C.needs_checked_array(array):
            return array
        from foothill.npu._checked_array import PinnedArray

        return array.view(PinnedArray)

    torch.Tensor.tolist = tolist  # type: ignore[method-assign, assignment]
    torch.Tensor.numpy = numpy  # type: ignore[method-assign, assignment]


@PATCHES.add("torch.UntypedStorage.clone")
def _copy_a_storages_format() -> None:
    """A deep copy of a tensor keeps its internal format. So does the vendor's."""
    original = torch.UntypedStorage.clone

    def clone(self: torch.UntypedStorage) -> Any:
        copy = original(self)  # type: ignore[no-untyped-call]
        if self.device.type == "npu":
            _C.copy_format(self, copy)
        return copy

    torch.UntypedStorage.clone = clone  # type: ignore[method-assign, assignment]


@PATCHES.add("torch._subclasses.fake_tensor.FakeTensorMode.dispatch")
def _give_fake_tensors_the_cards_strides() -> None:
    """A compiler plans its views from fake tensors, and PyTorch has no hook for their strides."""
    mode: Any = torch._subclasses.fake_tensor.FakeTensorMode
    mode.dispatch = _fake_tensors.with_card_strides(mode.dispatch)


@PATCHES.add("torch.ops.npu")
def _explain_missing_ops() -> None:
    """PyTorch's own words for a missing `torch.ops.npu` op suggest a broken installation."""

    class Namespace(torch._ops._OpNamespace):
        # Ops take their module from here, and FX finds them again by it.
        __module__ = torch._ops._OpNamespace.__module__

        def __getattr__(self, op_name: str) -> Any:
            try:
                return super().__getattr__(op_name)
            except AttributeError:
                raise AttributeError(missing.message(f"torch.ops.npu.{op_name}")) from None

    torch.ops.npu.__class__ = Namespace
