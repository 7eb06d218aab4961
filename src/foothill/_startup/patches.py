"""Every change that Foothill makes to PyTorch's Python code, each with its reason."""

from __future__ import annotations

import enum
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.multiprocessing import reductions
from torch.utils.dlpack import DLDeviceType

from foothill._base import missing
from foothill._base.import_hooks import after_import
from foothill.distributed import data_parallel, is_hccl_available


def apply() -> None:
    _name_the_dlpack_device()
    _send_storages_through_the_host()
    _let_lazy_modules_move()
    _print_from_the_host()
    _explain_missing_ops()
    _offer_hccl_query()
    _copy_between_cards()
    after_import("torch.distributed.nn.functional", _differentiate_all_gather)
    after_import("torch._dynamo", _extend_dynamo)
    after_import("torch._inductor.compile_fx", _extend_inductor)
    after_import("torch._inductor.scheduler", _schedule_as_for_the_cpu)


def _name_the_dlpack_device() -> None:
    """PyTorch knows the device only as "privateuse1" here, and refuses it under any other name."""
    original = torch.Tensor.__dlpack_device__

    def __dlpack_device__(self: torch.Tensor) -> tuple[enum.IntEnum, int]:
        if self.device.type == "npu" and not torch.overrides.has_torch_function_unary(self):
            return DLDeviceType.kDLExtDev, self.device.index
        return original(self)

    torch.Tensor.__dlpack_device__ = __dlpack_device__  # type: ignore[method-assign]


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


def _let_lazy_modules_move() -> None:
    """An uninitialised parameter lists the methods that it allows, `cuda` among them."""
    torch.nn.parameter.UninitializedTensorMixin._allowed_methods.append(  # type: ignore[attr-defined]
        torch.Tensor.npu  # type: ignore[attr-defined]
    )


def _print_from_the_host() -> None:
    """Formatting casts to float64, which the chip would warn of. The vendor copies first, too."""
    original = torch._tensor_str._tensor_str

    def _tensor_str(self: torch.Tensor, indent: int) -> Any:
        return original(self.cpu() if self.device.type == "npu" else self, indent)  # type: ignore[no-untyped-call]

    torch._tensor_str._tensor_str = _tensor_str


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


def _offer_hccl_query() -> None:
    """Ascend code asks torch.distributed, where the vendor puts it beside `is_nccl_available`."""
    torch.distributed.is_hccl_available = is_hccl_available  # type: ignore[attr-defined]


def _differentiate_all_gather(module: Any) -> None:
    """This backward refuses every backend but NCCL and XCCL. The vendor adds hccl, too."""
    original, dist = module._AllGatherBase.backward, torch.distributed

    def backward(ctx: Any, whole: torch.Tensor) -> Any:
        if dist.get_backend(ctx.group) != "hccl":
            return original(ctx, whole)
        share = whole.new_empty(len(whole) // dist.get_world_size(ctx.group), *whole.shape[1:])
        dist.reduce_scatter_single(share, whole, group=ctx.group)
        return None, share, None

    module._AllGatherBase.backward = staticmethod(backward)


def _copy_between_cards() -> None:
    """`nn.DataParallel` calls these, and the vendor replaces them too."""
    for primitive in data_parallel.PRIMITIVES:
        setattr(torch._C, f"_{primitive.__name__}", primitive)


def _extend_dynamo(_module: Any) -> None:
    """Through Dynamo's own tables, but only once it is loaded: importing it takes a second."""
    from foothill.compiler import backends, tracing

    backends.register()
    tracing.register()


def _extend_inductor(module: Any) -> None:
    """Inductor has no hook that runs before it looks in its caches, and replays only on CUDA."""
    from foothill.compiler import inductor

    inductor.register()
    module.compile_fx = inductor.with_npu(module.compile_fx, module.compile_fx_inner)


def _schedule_as_for_the_cpu(module: Any) -> None:
    """Inductor asks this to keep fusions that were made for Triton away from C++ kernels."""

    def is_cpu(self: Any) -> bool:
        device = self.get_device()
        return device is not None and device.type in ("cpu", "npu")

    module.BaseSchedulerNode.is_cpu = is_cpu
