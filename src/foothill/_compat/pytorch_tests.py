"""Has PyTorch's test framework generate its classes for the device, and open CUDA's gates to it."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import torch

from foothill._base.import_hooks import after_import
from foothill._compat import cuda_alias

# What CUDA's tests ask for before they use bfloat16 or flash attention.
_CAPABILITY = (8, 0)
_OWN_BASES = {"cpu": "CPUTestBase", "cuda": "CUDATestBase", "xpu": "XPUTestBase"}

_installed: set[str] = set()


def install(device: str) -> None:
    if _installed:  # The suite has chosen, and a test then imports torch_npu.testing.
        return
    _installed.add(device)
    for module, change in (
        ("common_device_type", _retarget_classes),
        ("common_utils", _open_test_cuda),
        ("common_cuda", _keep_cudnn_shut),
        ("common_fsdp", _retarget_fsdp),
        ("distributed.fake_pg", _allow_fake_group),
    ):
        after_import(f"torch.testing._internal.{module}", functools.partial(change, device=device))


def claim_a_capability() -> None:
    """Tests compare it with a tuple as they are imported, and other devices have none."""
    torch.cuda.get_device_capability = lambda device=None: _CAPABILITY


def _open_test_cuda(common_utils: Any, device: str) -> None:
    common_utils.TEST_CUDA = common_utils.TEST_CUDA or device != "cpu"


def _keep_cudnn_shut(common_cuda: Any, device: str) -> None:
    """Its gates make a CUDA tensor to find their answer, which takes the alias."""
    common_cuda.TEST_CUDA = torch.cuda.is_available()


def _retarget_fsdp(common_fsdp: Any, device: str) -> None:
    if hasattr(torch, device):
        common_fsdp.DEVICE_TYPE = device
        common_fsdp.DISTRIBUTED_BACKEND = cuda_alias.collectives_of(device)
        common_fsdp.DEVICE_COUNT = getattr(torch, device).device_count()


def _allow_fake_group(_module: Any, device: str) -> None:
    devices = torch.distributed.Backend.backend_capability["fake"]
    if device not in devices:
        devices.append(device)


def _retarget_classes(framework: Any, device: str) -> None:
    own = _OWN_BASES.get(device)
    base = getattr(framework, own) if own else _base_for(framework.DeviceTypeTestBase, device)
    names = {device}
    if device == torch._C._get_privateuse1_backend_name():
        names.add("privateuse1")

    def desired_bases(
        except_for: Any = None, only_for: Any = None, *_: Any, **__: Any
    ) -> list[Any]:
        wanted = not only_for or _as_set(only_for) & {"cpu", "cuda", *names}
        return [base] if wanted and not _as_set(except_for) & names else []

    framework.get_desired_device_type_test_bases = desired_bases

    # PyTorch's own switch, bypass_device_restrictions, would lift onlyCPU as well.
    only_on = framework.onlyOn.__init__

    def with_device(self: Any, device_type: str | list[str]) -> None:
        allowed = _as_set(device_type)
        only_on(self, sorted(allowed | {device}) if allowed & {"cuda", *names} else device_type)

    framework.onlyOn.__init__ = with_device


def _as_set(names: str | Iterable[str] | None) -> set[str]:
    return {names} if isinstance(names, str) else set(names or ())


def _base_for(generic: Any, device: str) -> Any:
    """PyTorch's PrivateUse1TestBase changes its name on first use, and initialises the device."""
    module = getattr(torch, device, None)

    class DeviceTestBase(generic):  # type: ignore[misc]
        device_type = device
        device_mod = module
        primary_device = f"{device}:0" if module else device

        @classmethod
        def get_primary_device(cls) -> str:
            return cls.primary_device

        @classmethod
        def get_all_devices(cls) -> list[str]:
            count = module.device_count() if module else 1
            return [cls.primary_device, *(f"{device}:{index}" for index in range(1, count))]

    return DeviceTestBase
