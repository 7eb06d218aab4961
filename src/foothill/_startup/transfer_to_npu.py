"""What `transfer_to_npu` does beyond the alias of CUDA that it shares with the suite.

Source: Ascend/pytorch, torch_npu/contrib/transfer_to_npu.py.
"""

from __future__ import annotations

import functools
import importlib
import warnings
from typing import Any

import torch

from foothill import npu
from foothill._compat import cuda_alias, patches
from foothill.npu import amp, memory

PATCHES = patches.Group("torch_npu.contrib.transfer_to_npu is imported")

# What else takes a device or a backend's name, by module.
_TAKING_A_DEVICE = {
    "torch": (
        *("_empty_affine_quantized", "_empty_per_channel_affine_quantized", "empty_quantized"),
        *("_pin_memory", "Tensor.pin_memory", "_cudnn_init_dropout_state"),
    ),
    "torch.distributed": ("ProcessGroup._get_backend", "distributed_c10d._new_group_with_tag"),
    "torch.distributed.pipelining": ("stage.build_stage",),
    "torch.utils.cpp_extension": ("include_paths",),
}
_SNAPSHOTS = ("_record_memory_history", "_snapshot", "_dump_snapshot")
_PROFILER = ("profile", "schedule", "tensorboard_trace_handler", "ProfilerAction")


@functools.cache
def install() -> None:
    """Makes code that names CUDA run on npu, for the rest of the process."""
    cuda_alias.install("npu")
    PATCHES.apply()


def _translate_arguments(module: Any) -> None:
    """These take CUDA's name, or NCCL's, for npu and hccl."""
    cuda_alias.translate_arguments(module, _TAKING_A_DEVICE[module.__name__])


for _module, _paths in _TAKING_A_DEVICE.items():
    PATCHES.add(*(f"{_module}.{path}" for path in _paths), after=_module)(_translate_arguments)


@PATCHES.add("torch.cuda.*", "torch.cuda.memory.*", "torch._C._host_emptyCache")
def _complete_the_module() -> None:
    """`torch.cuda` gets the rest of `torch.npu`. Its DoubleTensor is float32, as on a card."""
    cuda: Any = torch.cuda
    for name in npu.__all__:
        if not name.startswith("_") and not hasattr(cuda, name):
            setattr(cuda, name, getattr(npu, name))
    cuda.DoubleTensor = npu.FloatTensor
    npu._lazy_call(lambda: setattr(cuda, "default_generators", npu.default_generators))
    for name in _SNAPSHOTS:
        setattr(cuda.memory, name, getattr(memory, name))
    torch._C._host_emptyCache = memory.host_empty_cache


@PATCHES.add(*(f"torch.cuda.amp.{part}.*" for part in ("autocast_mode", "grad_scaler", "common")))
def _alias_the_parts_of_amp() -> None:
    """Programs import mixed precision from these modules too."""
    parts: Any = torch.cuda.amp
    for name in ("autocast", "custom_fwd", "custom_bwd"):
        setattr(parts.autocast_mode, name, getattr(amp, name))
    parts.grad_scaler.GradScaler = amp.GradScaler
    parts.common.amp_definitely_not_available = lambda: not npu.is_available()


@PATCHES.add("torch.Event", "torch.UntypedStorage.__new__", "torch.TypedStorage.is_cuda")
def _alias_events_and_storages() -> None:
    """An event or a storage that is made for "cuda" is the card's."""
    classes: Any = torch
    classes.Event = cuda_alias.translating_class(torch.Event)
    classes.UntypedStorage.__new__ = cuda_alias.translating(torch.UntypedStorage.__new__)
    classes.TypedStorage.is_cuda = classes.TypedStorage.is_npu


@PATCHES.add(
    "torch.distributed.ProcessGroupNCCL",
    "torch.distributed.distributed_c10d.ProcessGroupNCCL",
    "torch.distributed.Backend.default_device_backend_map",
)
def _alias_the_process_group() -> None:
    """Programs reach for NCCL's class to set its options. No backend is left for CUDA."""
    from foothill.distributed import ProcessGroupHCCL

    dist: Any = torch.distributed
    dist.ProcessGroupNCCL = dist.distributed_c10d.ProcessGroupNCCL = ProcessGroupHCCL
    dist.Backend.default_device_backend_map.pop("cuda", None)


@PATCHES.add(*(f"torch.profiler.{name}" for name in (*_PROFILER, "ProfilerActivity.CUDA")))
def _alias_the_profiler() -> None:
    """`torch.profiler` becomes `torch_npu.profiler`, and CUDA's activity the card's."""
    from foothill import profiler
    from foothill.profiler.recorder import ACTIVITY_ALIASES

    theirs: Any = torch.profiler.ProfilerActivity
    ours = profiler.ProfilerActivity
    # The vendor replaces CPU as well. Here PyTorch still needs its own, to record the host.
    ACTIVITY_ALIASES.update(
        {theirs.CPU: ours.CPU, theirs.CUDA: ours.NPU, theirs.PrivateUse1: ours.NPU}
    )
    theirs.CUDA = ours.NPU
    for name in _PROFILER:
        setattr(torch.profiler, name, getattr(profiler, name))


@PATCHES.add("torch.jit.script", "torch.jit.script_method")
def _turn_scripting_off() -> None:
    """The vendor's leaves functions and modules as they are, so none can be saved as a script."""
    warnings.warn(
        "torch.jit.script and torch.jit.script_method will be disabled by transfer_to_npu, which "
        "currently does not support them.",
        RuntimeWarning,
        stacklevel=2,
    )
    jit: Any = torch.jit
    jit.script = lambda obj, *args, **kwargs: obj
    jit.script_method = lambda fn: fn


@PATCHES.add("torch.utils._triton.has_triton")
def _deny_triton() -> None:
    """Libraries ask this before they use Triton kernels that were written for CUDA."""
    triton: Any = importlib.import_module("torch.utils._triton")
    triton.has_triton = functools.cache(lambda: False)
