"""Makes code that names CUDA run on another device. `transfer_to_npu` and the suite share it.

PyTorch, and the libraries that know the device by its own name, are still told that there is no
CUDA: otherwise they would reach for cuDNN, Triton and NCCL.
"""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch.jit import _builtins
from torch.utils import _device

from foothill._compat import patches

_COLLECTIVES = {"npu": "hccl", "xpu": "xccl", "cuda": "nccl"}
# A device, a backend, or a list such as "cpu:gloo,cuda:nccl". "cuda:" and "cuda:%d" await an index.
_NAMES = re.compile(r"(?:\w+:\w+,\s*)*(?:cuda(?::(?:\w*|%[ds]|\{\w*\}))?|nccl)(?:,\s*\w+:\w+)*")
_DEVICE_KEYWORDS = ("device", "device_type", "device_id", "device_ids", "map_location", "backend")

# These callers see that there is no CUDA.
_SEE_REAL_CUDA = ("torch.", "accelerate.", "diffusers.", "peft.", "transformers.", "trl.")
# Except these, which ask on behalf of the program: its test helpers, and Dynamo as it traces.
_SEE_THE_ALIAS = ("torch.testing.", "torch._dynamo.variables.")
_AVAILABILITY_QUERIES = ("is_available", "is_initialized", "device_count")

_LIKE_FACTORIES = ("empty", "full", "ones", "rand", "randint", "randn", "zeros")
# What takes a device, by module, besides the factories that PyTorch lists itself.
_TAKING_A_DEVICE = {
    "torch": (
        *(f"{name}_like" for name in _LIKE_FACTORIES),
        *("normal", "from_file", "set_default_device", "get_device_module"),
        *("get_autocast_dtype", "set_autocast_dtype", "is_autocast_enabled"),
        *("Tensor.to", "Tensor.new_tensor", "Tensor.new_empty", "Tensor.new_empty_strided"),
        *("Tensor.new_full", "Tensor.new_ones", "Tensor.new_zeros"),
        *("nn.Module.to", "nn.Module.to_empty", "nn.parallel.DistributedDataParallel.__init__"),
        *("autocast.__init__", "GradScaler.__init__", "amp.custom_fwd", "amp.custom_bwd"),
        *("utils._device.DeviceContext.__init__", "random.fork_rng"),
    ),
    "torch.distributed": ("init_process_group", "new_group"),
    "torch.distributed.device_mesh": ("init_device_mesh", "DeviceMesh.__init__"),
    "torch.distributed.fsdp": ("FullyShardedDataParallel.__init__",),
    "torch.distributed.pipelining": ("PipelineStage.__init__",),
}

_FACTORY_MODULES = (torch, torch.fft, torch.nested)
_CUDA_SUBMODULES = ("amp", "graphs", "memory", "random", "streams")

PATCHES = patches.Group("torch_npu.contrib.transfer_to_npu is imported, or the suite aliases CUDA")

_installed: str | None = None
_known_to_torchscript: list[object] = []


def collectives_of(device: str) -> str:
    """The name of a device's backend for torch.distributed."""
    return _COLLECTIVES.get(device, "gloo")


def renamed(text: str, device: str) -> str:
    """`text` for `device`, if all of it names CUDA or NCCL. A path or a sentence stays as it is."""
    if not _NAMES.fullmatch(text):
        return text
    return text.replace("cuda", device).replace("nccl", collectives_of(device))


def install(device: str) -> None:
    """Makes CUDA stand for `device`, for the rest of the process."""
    global _installed
    if device in (_installed, "cuda"):
        return
    if _installed is not None:
        raise RuntimeError(f"CUDA already stands for {_installed}, and cannot stand for {device}")
    _installed = device
    PATCHES.apply(device=device)


def _translated(value: Any) -> Any:
    """A device or a backend's name, with CUDA replaced. Any other value stays as it is."""
    assert _installed is not None
    if type(value) is str:
        return renamed(value, _installed) if "cuda" in value or "nccl" in value else value
    if type(value) is torch.device and value.type == "cuda":
        return torch.device(_installed, value.index)
    return value


def _translated_within(value: Any) -> Any:
    if type(value) is dict:
        return {_translated(key): _translated(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_translated, value))
    return _translated(value)


def translating(function: Callable[..., Any], positional: bool = True) -> Callable[..., Any]:
    """Wraps a function so that it gets its arguments with CUDA replaced."""

    @functools.wraps(function)
    def translate(*args: Any, **kwargs: Any) -> Any:
        if positional:
            return function(*[_translated(arg) for arg in args], **_translated_keywords(kwargs))
        return function(*args, **_translated_keywords(kwargs))

    _register_builtin_alias(translate, function)
    return translate


def _translated_keywords(kwargs: dict[str, Any]) -> dict[str, Any]:
    for keyword in _DEVICE_KEYWORDS:
        if keyword in kwargs:
            kwargs[keyword] = _translated_within(kwargs[keyword])
    return kwargs


def _register_builtin_alias(alias: object, real: object) -> None:
    """Has TorchScript treat `alias` as `real`. It goes by address, so the alias is kept alive."""
    if (operator := _builtins._find_builtin(real)) is not None:
        _builtins._register_builtin(alias, operator)
        _known_to_torchscript.append(alias)


def _factories() -> list[tuple[ModuleType, str]]:
    """The module and name of each function that makes a tensor on the default device."""
    # PyTorch caches this set, and needs the originals in it. So this runs before any is replaced.
    factories = {id(factory) for factory in _device._device_constructors()}
    return [
        (module, name)
        for module in _FACTORY_MODULES
        for name, value in vars(module).items()
        if id(value) in factories
    ]


@PATCHES.add(
    *sorted(f"{module.__name__}.{name}" for module, name in _factories()),
    "torch.jit._builtins._builtin_table",
)
def _alias_factories(device: str) -> None:
    """Factories take `device="cuda"` for the device. TorchScript is told of each wrapper."""
    for module, name in _factories():
        setattr(module, name, translating(getattr(module, name), positional=False))


def _alias_arguments(module: Any, device: str) -> None:
    """These take CUDA's name, or NCCL's, for the device and its collectives."""
    translate_arguments(module, _TAKING_A_DEVICE[module.__name__])


def translate_arguments(module: Any, paths: tuple[str, ...]) -> None:
    """Wraps each function at these paths below a module, if it exists, with `translating`."""
    for path in paths:
        *parents, name = path.split(".")
        owner = functools.reduce(getattr, parents, module)
        if hasattr(owner, name):
            setattr(owner, name, translating(getattr(owner, name)))


for _module, _paths in _TAKING_A_DEVICE.items():
    PATCHES.add(*(f"{_module}.{path}" for path in _paths), after=_module)(_alias_arguments)


@PATCHES.add("torch.load", "torch.serialization._package_registry")
def _alias_load(device: str) -> None:
    """`map_location` and the storages in a file may name CUDA. The file's name stays as it is."""
    load = torch.load

    def restore(storage: Any, location: str) -> Any:
        alias = _translated(location)
        return None if alias == location else storage.to(device=torch.device(alias))

    torch.serialization.register_package(19, lambda storage: None, restore)  # CUDA's own is 20.

    @functools.wraps(load)
    def translate(f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        if isinstance(map_location, dict):
            map_location = map_location | _translated_within(map_location)
        return load(f, _translated(map_location), *args, **kwargs)

    torch.load = translate


@PATCHES.add(
    "torch.Tensor.cuda",
    "torch.Tensor.is_cuda",
    "torch.nn.parameter.UninitializedTensorMixin._allowed_methods",
)
def _alias_methods(device: str) -> None:
    """`x.cuda()` moves to the device, and `x.is_cuda` is true there, except to PyTorch itself."""

    def place(index: Any) -> Any:
        if index is None or isinstance(index, int):
            return torch.device(device if device == "cpu" or index is None else f"{device}:{index}")
        return _translated(index)

    def cuda(
        self: torch.Tensor,
        device: Any = None,
        non_blocking: bool = False,
        memory_format: torch.memory_format = torch.preserve_format,
    ) -> torch.Tensor:
        return self.to(place(device), non_blocking=non_blocking, memory_format=memory_format)

    really_cuda = vars(torch._C.TensorBase)["is_cuda"]

    def is_cuda(self: torch.Tensor) -> Any:
        return really_cuda.__get__(self) if _caller_sees_real_cuda() else self.device.type == device

    # nn.Module.cuda calls the tensor's method, so it follows.
    torch.Tensor.cuda = cuda  # type: ignore[assignment,method-assign]
    torch.Tensor.is_cuda = property(is_cuda)  # type: ignore[assignment]
    # An uninitialised parameter lists the methods that it allows.
    torch.nn.parameter.UninitializedTensorMixin._allowed_methods.append(torch.Tensor.to)  # type: ignore[attr-defined]


@PATCHES.add("torch.Generator")
def _alias_generator(device: str) -> None:
    """`torch.Generator("cuda")` makes a generator of the device."""
    torch.Generator = translating_class(torch.Generator)  # type: ignore[assignment,misc]


@PATCHES.add("torch.distributed.is_nccl_available")
def _alias_nccl_query(device: str) -> None:
    """Scripts ask this before they name NCCL, so it answers for the device's collectives."""
    if torch.distributed.is_available():
        has_backend = functools.partial(
            torch.distributed.is_backend_available, collectives_of(device)
        )
        _answer_by_caller(torch.distributed, "is_nccl_available", has_backend)


@PATCHES.add("torch.cuda.*", *(f"torch.cuda.{part}.*" for part in _CUDA_SUBMODULES))
def _alias_module(device: str) -> None:
    """Each function and class that the device's module has too becomes the device's."""
    if (module := getattr(torch, device, None)) is None:
        return
    for name in _AVAILABILITY_QUERIES:
        if hasattr(module, name):
            _answer_by_caller(torch.cuda, name, functools.partial(_call, module, name))
    _alias_names(torch.cuda, module)
    for part in _CUDA_SUBMODULES:
        if hasattr(module, part):
            _alias_names(getattr(torch.cuda, part), getattr(module, part))
    if (graph := getattr(module, f"{device.upper()}Graph", None)) is not None:
        torch.cuda.CUDAGraph = graph  # type: ignore[misc]


def _call(module: Any, name: str) -> Any:
    return getattr(module, name)()


def _alias_names(cuda: Any, module: Any) -> None:
    for name in [name for name in vars(cuda) if not name.startswith("_") or name == "_sleep"]:
        value = getattr(module, name, None)
        if name in _AVAILABILITY_QUERIES or not callable(value) or value is getattr(cuda, name):
            continue
        if not isinstance(value, type):
            value = translating(value)
        elif name in ("device", "Stream"):
            value = translating_class(value)
        setattr(cuda, name, value)


def translating_class(real: type) -> type:
    """A subclass that makes instances of `real`, and claims all of them as its own."""

    class Alias(type(real)):  # type: ignore[misc]
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            make = real if cls is alias else super().__call__
            return make(*map(_translated, args), **_translated_keywords(kwargs))

        def __instancecheck__(cls, instance: object) -> bool:
            return (
                isinstance(instance, real) if cls is alias else super().__instancecheck__(instance)
            )

    alias: type = Alias(real.__name__, (real,), {"__module__": real.__module__})
    _register_builtin_alias(alias, real)
    return alias


def _answer_by_caller(module: Any, name: str, answer: Callable[[], object]) -> None:
    """Replaces a query with `answer`, except for the callers that must see the real CUDA."""
    real = getattr(module, name)

    @functools.wraps(real)
    def ask() -> Any:
        return real() if _caller_sees_real_cuda() else answer()

    setattr(module, name, ask)


def _caller_sees_real_cuda() -> bool:
    if torch.compiler.is_dynamo_compiling():  # It cannot trace a look at the stack.
        return False
    caller = f"{sys._getframe(2).f_globals.get('__name__')}."
    return caller.startswith(_SEE_REAL_CUDA) and not caller.startswith(_SEE_THE_ALIAS)
