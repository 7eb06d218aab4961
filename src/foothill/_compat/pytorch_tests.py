"""Has PyTorch's test framework generate its classes for a device, and run CUDA's tests on it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import torch

from foothill._compat import cuda_alias, patches, versions

# What CUDA's tests ask for before they use bfloat16 or flash attention.
_CAPABILITY = (8, 0)
_OWN_BASES = {"cpu": "CPUTestBase", "cuda": "CUDATestBase", "xpu": "XPUTestBase"}
_UNINITIALISED_RESULTS = {
    *("empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided"),
    *("torch.ops.aten._efficient_attention_forward", "torch.ops.aten._flash_attention_forward"),
}

_Patch = Callable[..., None]

PATCHES = patches.Group("torch_npu.testing is imported, or the suite runs a test")
CAPABILITY_PATCHES = patches.Group("the suite aliases CUDA")

_installed: set[str] = set()


def install(device: str) -> None:
    """Points the framework at `device`. Only the first call counts."""
    if _installed:  # The suite has chosen, and a test then imports torch_npu.testing.
        return
    _installed.add(device)
    PATCHES.apply(device=device)


def has_nondeterministic_output(op: Any) -> bool:
    """Whether an entry of the OpInfo database may give other values each time, unseeded."""
    if versions.installed() >= (2, 13):
        return bool(op.has_nondeterministic_output)
    return op.name in _UNINITIALISED_RESULTS


def claim_a_capability() -> None:
    """Gives the device a CUDA capability. Call it after the CUDA alias is installed."""
    CAPABILITY_PATCHES.apply()


@CAPABILITY_PATCHES.add("torch.cuda.get_device_capability")
def _fix_the_capability() -> None:
    """Tests compare it with a tuple as they are imported, and other devices have none."""
    torch.cuda.get_device_capability = lambda device=None: _CAPABILITY


def _patch_of(module: str, *names: str) -> Callable[[_Patch], _Patch]:
    """Declares a patch of these names, in a module of PyTorch's test framework."""
    path = f"torch.testing._internal.{module}"
    return PATCHES.add(*(f"{path}.{name}" for name in names), after=path)


@_patch_of("common_utils", "TEST_CUDA")
def _enable_cuda_tests(common_utils: Any, device: str) -> None:
    """Tests that are skipped without CUDA should run on the device."""
    common_utils.TEST_CUDA = common_utils.TEST_CUDA or device != "cpu"


@_patch_of("common_cuda", "TEST_CUDA")
def _guard_cudnn_checks(common_cuda: Any, device: str) -> None:
    """If this is set, the checks for cuDNN make a CUDA tensor, which works only with the alias."""
    common_cuda.TEST_CUDA = torch.cuda.is_available()


@_patch_of("common_fsdp", "DEVICE_TYPE", "DISTRIBUTED_BACKEND", "DEVICE_COUNT")
def _retarget_fsdp(common_fsdp: Any, device: str) -> None:
    """FSDP's tests take their device from these, which know only PyTorch's own devices."""
    if hasattr(torch, device):
        common_fsdp.DEVICE_TYPE = device
        common_fsdp.DISTRIBUTED_BACKEND = cuda_alias.collectives_of(device)
        common_fsdp.DEVICE_COUNT = getattr(torch, device).device_count()


@PATCHES.add(
    "torch.distributed.Backend.backend_capability",
    after="torch.testing._internal.distributed.fake_pg",
)
def _allow_fake_group(_module: Any, device: str) -> None:
    """The fake process group lists the devices that it serves."""
    devices = torch.distributed.Backend.backend_capability["fake"]
    if device not in devices:
        devices.append(device)


@_patch_of("common_device_type", "get_desired_device_type_test_bases", "onlyOn.__init__")
def _retarget_classes(framework: Any, device: str) -> None:
    """Generic test classes are generated for the device alone, and `onlyCUDA` admits it."""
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
        only_on(self, device if _as_set(device_type) & {"cuda", *names} else device_type)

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
