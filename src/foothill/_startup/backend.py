"""Makes `npu` one of PyTorch's devices. Import torch before this module."""

from __future__ import annotations

import atexit
import dataclasses
import importlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch.utils import backend_registration

from foothill._base import allowance, known_findings, missing
from foothill._base.options import OptionError, Options
from foothill._compat import patches
from foothill._startup import last_races
from foothill.report import collection

# The submodules of torch.npu: the vendor's name for each, and ours.
_SUBMODULES = {
    "amp": "amp",
    "graphs": "graphs",
    "memory": "memory",
    "mstx": "mstx",
    "npugraph_ex": "npugraph_ex",
    "npugraph_ex.scope": "npugraph_ex.scope",
    "random": "random",
    "streams": "streams",
    "utils": "devices",
}

_GAIN_METHODS = ("Tensor", "TypedStorage", "storage._StorageBase", "nn.utils.rnn.PackedSequence")

UNSUPPORTED_DTYPES = (torch.quint8, torch.quint4x2, torch.quint2x4, torch.qint32, torch.qint8)

PATCHES = patches.Group(patches.ON_ACTIVATION)

_installed: Options | None = None
_allowances: list[allowance.Allowance] = []


def is_installed() -> bool:
    """Whether the device has been registered in this process."""
    return _installed is not None


def install(options: Options, variables: Mapping[str, str] | None = None) -> None:
    """Registers the device. A later call can change the options until the device is used.

    `variables` go into the environment, unless the call is refused.
    """
    global _installed
    if _installed is None:
        _check_process()
    elif options != _installed:
        _check_change(_installed, options)
    os.environ.update(variables or {})
    if options == _installed:
        return
    _configure(options)
    if _installed is None:
        _register()
    _configure_checks(options)
    if options.dry:
        _start_dry_run(options)
    _installed = options


def publish(prefix: str) -> ModuleType:
    """Makes `foothill.npu` and its submodules importable as `<prefix>.npu`, and returns it."""
    npu = sys.modules[f"{prefix}.npu"] = importlib.import_module("foothill.npu")
    for name, module in _SUBMODULES.items():
        sys.modules[f"{prefix}.npu.{name}"] = importlib.import_module(f"foothill.npu.{module}")
        if name != module:
            setattr(npu, name, sys.modules[f"{prefix}.npu.{name}"])
    return npu


def _check_process() -> None:
    from foothill import _C

    other = torch._C._get_privateuse1_backend_name()
    if other != "privateuseone":
        raise RuntimeError(
            f"foothill cannot start: PyTorch has room for one PrivateUse1 backend, and {other!r} "
            "is already registered. Use `foothill run`, or set TORCH_DEVICE_BACKEND_AUTOLOAD=0."
        )
    if _C.backward_has_run():
        raise RuntimeError(
            "foothill cannot start after a backward pass: autograd has already counted the "
            "devices. Call foothill.enable() earlier, or use `foothill run`."
        )


def _check_change(old: Options, new: Options) -> None:
    from foothill import _C

    if (old.dry and not new.dry) or (old.world_size and not new.world_size):
        raise OptionError("a dry run cannot be undone. Start a new process.")
    if _C.is_initialized() or _C.in_bad_fork() or _C.backward_has_run():
        before, after = dataclasses.asdict(old), dataclasses.asdict(new)
        name = next(name for name in before if before[name] != after[name])
        raise OptionError(
            f"--{name.replace('_', '-')} cannot change from {before[name]} to {after[name]} "
            "once the device has been used or a backward pass has run. "
            "Set it earlier, or in a new process."
        )


def _configure(options: Options) -> None:
    from foothill import _C

    # Before the emulator is made, which asks.
    _C.configure_dry_run(options.dry * options.dry_above, options.dry and options.limits == "warn")
    if options.driver == "cann":
        _C.use_cann()
    else:
        _C.use_emulator(options.chip, options.devices, options.card_memory)


def _configure_checks(options: Options) -> None:
    from foothill import _C

    _C.set_race_mode(options.races)
    _C.set_limit_mode(options.limits)
    while _allowances:
        _allowances.pop().remove()
    _allowances.extend(allowance.allow_all(options.allow or ""))
    start_journal(options)
    last_races.report_at_exit()


def _start_dry_run(options: Options) -> None:
    from foothill.distributed import standing_rank
    from foothill.sizing import patches as sizing_patches

    sizing_patches.start(collection.journal_folder(options))
    if options.world_size is not None:
        standing_rank.start()


def start_journal(options: Options) -> None:
    """Makes this process write its findings for whoever gathers them, if anybody does."""
    from foothill import _C

    _C.write_journal_to(os.fsencode(collection.journal_folder(options)), options.report is not None)
    # For a process that a test has started. pytest ends the name with the phase, as " (call)".
    name_test(os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0])


def name_test(test: str) -> None:
    """Makes this process's findings name that test from now on, or none for an empty name."""
    from foothill import _C

    _C.set_journal_test(test.encode(errors="backslashreplace"))


def _register() -> None:
    from foothill import _C
    from foothill.compiler import patches as compiler_patches
    from foothill.distributed import _patches as distributed_patches
    from foothill.npu import _acl_config, _private_names, graph_debugging, lifecycle
    from foothill.npu import _patches as npu_patches
    from foothill.triton import patches as triton_patches

    # A finding names the innermost frame that is in none of these.
    for package in (Path(torch.__file__).parent, Path(__file__).parents[1]):
        _C.skip_frames_in(f"{package}{os.sep}")
    if numpy := sys.modules.get("numpy"):  # PyTorch has imported it, if it is installed.
        _C.skip_frames_in(f"{numpy.__path__[0]}{os.sep}")
    _C.skip_frames_in("<eval_with_key>")  # The code that torch.fx writes.
    for finding in known_findings.KNOWN_FINDINGS:
        _C.add_known_finding(*finding)
    _C.install()
    _private_names.add()
    graph_debugging.define_ops()
    lifecycle._lazy_call(_acl_config.check)
    PATCHES.apply()
    for layer in (npu_patches, distributed_patches, compiler_patches, triton_patches):
        layer.PATCHES.apply()
    missing.explain()
    atexit.register(_C.drain_device_threads)


@PATCHES.add(
    "torch.npu",
    "torch.utils.backend_registration._privateuse1_backend_name",
    *(f"torch.{owner}.{name}" for owner in _GAIN_METHODS for name in ("npu", "is_npu")),
    "torch.nn.Module.npu",
    "torch.profiler.ProfilerActivity.*",
    "torch.autograd.DeviceType.*",
)
def _name_the_device() -> None:
    """Makes PrivateUse1 `npu`, with its module and its methods, through PyTorch's own hooks."""
    backend_registration.rename_privateuse1_backend("npu")
    torch._register_device_module("npu", publish("torch"))
    backend_registration.generate_methods_for_privateuse1_backend(
        for_storage=True, unsupported_dtype=list(UNSUPPORTED_DTYPES)
    )


@PATCHES.add("torch.version.cann")
def _name_the_toolkit() -> None:
    """The vendor puts CANN's version beside `torch.version.cuda`."""
    from foothill.npu.cann_version import get_cann_version

    torch.version.cann = get_cann_version()  # type: ignore[attr-defined]


@PATCHES.add(
    "torch.distributed.tensor.DTensor._op_dispatcher._custom_op_handlers",
    after="torch.distributed.tensor",
)
def _shard_the_vendors_ops(module: ModuleType) -> None:
    """DTensor refuses an op that it has no rule for, and attention on the card is such an op."""
    from foothill.ops import dtensor

    module.DTensor._op_dispatcher._custom_op_handlers.update(dtensor.handlers())


@PATCHES.add("torch.autograd.profiler.profile.__new__")
def _give_the_profiler_the_devices_rows() -> None:
    """PyTorch's profiler has no hook for a device's tasks that works on all of its versions."""
    profile: Any = torch.autograd.profiler.profile

    def __new__(cls: type, *args: object, **kwargs: object) -> object:
        if cls is profile and kwargs.get("use_device") == "npu":
            from foothill.profiler.torch_profiler import DeviceProfile

            cls = DeviceProfile
        return object.__new__(cls)

    profile.__new__ = staticmethod(__new__)
