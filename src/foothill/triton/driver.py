"""The card, as Triton's driver and compiler interfaces describe it.

Names and values follow third_party/ascend/backend/driver.py of triton-lang/triton-ascend.
"""

from __future__ import annotations

import importlib
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

import torch
from triton.backends.compiler import BaseBackend, GPUTarget
from triton.backends.driver import DriverBase

from foothill import _machine, npu
from foothill._base import options


def _no_compiler() -> NoReturn:
    raise NotImplementedError(
        "foothill interprets Triton kernels, and cannot compile one. Use kernel[grid](...)."
    )


def _chip() -> _machine.Chip:
    """This does not initialise the device: vLLM asks as it imports, and forks its workers later."""
    return _machine.find_chip(options.resolve().chip)


class Utils:
    """`triton.runtime.driver.active.utils`."""

    def get_device_properties(self, device: object) -> dict[str, int]:
        """The chip's core counts. `max_shared_mem` is triton-ascend's placeholder."""
        return {
            "max_shared_mem": 1,
            "num_aicore": self.get_aicore_num(),
            "num_vectorcore": self.get_aivector_core_num(),
        }

    def get_arch(self) -> str:
        """The chip's name."""
        return _chip().name

    def get_aicore_num(self) -> int:
        """The number of cube cores."""
        return _chip().cube_cores

    def get_aivector_core_num(self) -> int:
        """The number of vector cores."""
        return _chip().vector_cores


class Driver(DriverBase):
    """`triton.runtime.driver.active`."""

    utils = Utils()

    @classmethod
    def is_active(cls) -> bool:
        """True, since it is only registered where the device is on."""
        return True

    def get_current_target(self) -> Any:
        """The backend `npu`, with the chip's name as its architecture."""
        return GPUTarget("npu", self.utils.get_arch(), 0)

    def get_current_device(self) -> int:
        """The index of the current card."""
        return npu.current_device()

    def set_current_device(self, device: int) -> None:
        """Makes that card the current one."""
        npu.set_device(device)

    def get_active_torch_device(self) -> torch.device:
        """The current card."""
        return torch.device("npu", npu.current_device())

    def get_current_stream(self, device: int | None = None) -> int:
        """The handle of that card's current stream."""
        return npu.current_stream(device).npu_stream

    def get_device_interface(self) -> ModuleType:
        """`torch.npu`."""
        return npu

    def get_benchmarker(self) -> Any:
        """Triton's `do_bench`. What it times is the interpreter."""
        return importlib.import_module("triton.testing").do_bench

    def get_empty_cache_for_benchmark(self) -> None:
        """Nothing: the emulated card has no cache to flush."""

    def clear_cache(self, cache: None) -> None:
        """Has no effect."""

    def map_python_to_cpp_type(self, ty: str) -> NoReturn:
        """Raises: it serves compiled launchers."""
        _no_compiler()


class Compiler(BaseBackend):
    """As much of a compiler as libraries need to derive a kernel's cache keys."""

    @staticmethod
    def supports_target(target: Any) -> bool:
        """Whether the target is an npu."""
        return bool(target.backend == "npu")

    def hash(self) -> str:
        """Names this backend in Triton's caches."""
        return f"foothill-{self.target.arch}"

    def parse_options(self, options: dict[str, Any]) -> SimpleNamespace:
        """Takes any option. None has an effect."""
        return SimpleNamespace(**options)

    def get_module_map(self) -> dict[str, ModuleType]:
        """No module is replaced."""
        return {}

    def add_stages(self, *args: object, **kwargs: object) -> NoReturn:
        """Raises."""
        _no_compiler()

    def load_dialects(self, context: object) -> NoReturn:
        """Raises."""
        _no_compiler()
