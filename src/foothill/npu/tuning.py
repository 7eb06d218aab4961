"""Settings that tune a card. Most are only stored, and have no effect here."""

from __future__ import annotations

import contextlib
import enum
import operator
import warnings
from collections.abc import Iterator
from types import SimpleNamespace

import torch

from foothill import _C
from foothill._base.errors import LimitWarning
from foothill.npu.devices import _existing_index, get_device_properties


class _Config:
    @property
    def allow_internal_format(self) -> bool:
        """Whether ops may give tensors in the card's own formats. Off on the 910B and later."""
        return _C.allows_internal_format()

    @allow_internal_format.setter
    def allow_internal_format(self, allowed: bool) -> None:
        set_option({"ALLOW_INTERNAL_FORMAT": "enable" if allowed else "disable"})


class CubeMathType(enum.IntEnum):
    """The values of `matmul.cube_math_type`: how much precision a card's products may give up."""

    KEEP_DTYPE = 0
    ALLOW_FP32_DOWN_PRECISION = 1
    USE_FP16 = 2
    USE_HF32 = 3
    FORCE_GRP_ACC_FOR_FP32 = 4
    USE_FP32_ADD = 4


class _Matmul(SimpleNamespace):
    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        _apply_precision()


class _Aclnn:
    """The vendor's counterpart of `torch.backends.cudnn`. Its one flag is `conv.allow_hf32`."""

    @property
    def allow_hf32(self) -> bool:
        return bool(conv.allow_hf32)

    @allow_hf32.setter
    def allow_hf32(self, allowed: bool) -> None:
        conv.allow_hf32 = allowed

    @contextlib.contextmanager
    def flags(self, allow_hf32: bool = True) -> Iterator[None]:
        before, self.allow_hf32 = self.allow_hf32, allow_hf32
        try:
            yield
        finally:
            self.allow_hf32 = before

    def version(self) -> None:
        """The vendor reports none either."""


class _FftPlanCache:
    """Always empty, since the emulator makes no plans.

    Sources: Ascend/op-plugin, FFTCommonOpApi.cpp; Ascend/pytorch, torch_npu/csrc/npu/Module.cpp.
    """

    _max_size = 10

    @property
    def max_size(self) -> int:
        return self._max_size

    @max_size.setter
    def max_size(self, plans: int) -> None:
        if not 1 <= operator.index(plans) <= 99:
            _C.refuse("fft_plan_cache.max_size", "invalid value of cache_size, expected 1 to 99")
        self._max_size = plans

    @property
    def size(self) -> int:
        return 0

    def clear(self) -> None:
        """Has no effect."""


aclnn = _Aclnn()
backends = SimpleNamespace(fft_plan_cache=_FftPlanCache())
config = _Config()
matmul = _Matmul(allow_hf32=False, cube_math_type=None)
conv = SimpleNamespace(allow_hf32=True)

_COMPATIBLE = "TORCH_NPU_USE_COMPATIBLE_IMPL"
# Source: Ascend/pytorch, torch_npu/npu/npu_config.py.
_CHOICES = {
    "ACL_PRECISION_MODE": ["allow_fp32_to_fp16", "must_keep_origin_dtype"],
    "ACL_OP_SELECT_IMPL_MODE": ["high_performance", "high_precision"],
    "ACL_AICORE_NUM": [str(count) for count in range(1, 33)],
    "ACL_OP_DEBUG_LEVEL": ["0", "1", "2", "3", "4"],
    "ACL_OP_COMPILER_CACHE_MODE": ["disable", "enable", "force"],
}
_options: dict[str, str] = {}
_stream_limits: dict[torch.Stream, dict[str, int]] = {}
_device_limits: dict[int, dict[str, int]] = {}


def set_option(option: dict[str, object]) -> None:
    """Stores the vendor's options, as text. Four have an effect here.

    `TORCH_NPU_USE_COMPATIBLE_IMPL` and `ALLOW_INTERNAL_FORMAT` are the switches of those names.
    `ACL_PRECISION_MODE` decides whether older chips take float32 products. As on a card, any value
    of `jitCompile` but "disable" turns the JIT compiler on, even `False`.
    """
    if not isinstance(option, dict):
        raise TypeError("npu option must be a dict.")
    for name, value in option.items():
        if str(value) not in _CHOICES.get(name, [str(value)]):
            raise ValueError(
                f"value of {name} should be in {_CHOICES[name]} but got {value}"
                + _C.closing_line("ERR00001 PTA invalid parameter")
            )
    _options.update({name: str(value) for name, value in option.items()})
    if _COMPATIBLE in option:
        _C.use_compatible_impl(_options[_COMPATIBLE] == "1")
    if "jitCompile" in option:
        _C.set_jit_compile(_options["jitCompile"] != "disable")
    if "ALLOW_INTERNAL_FORMAT" in option:
        _C.allow_internal_format(_options["ALLOW_INTERNAL_FORMAT"] != "disable")
    _apply_precision()
    # Source: Ascend/pytorch, torch_npu/csrc/framework/interface/EnvVariables.cpp.
    if str(option.get("jitCompile", "disable")) not in ("enable", "disable"):
        warnings.warn(
            f"foothill: jitCompile={option['jitCompile']!r} turns the JIT compiler on, as on a "
            "card, and so the checks of dtypes and dimensions off. Only 'disable' turns it off: "
            "use torch.npu.set_compile_mode(jit_compile=False).",
            LimitWarning,
            stacklevel=2,
        )


def _npu_getOption(name: str) -> bytes | None:
    """What `set_option` last stored under a name."""
    return _options[name].encode() if name in _options else None


def preferred_linalg_library(backend: object = None) -> torch._C._LinalgBackend:
    """Has no effect, as on a card, which has one library."""
    return torch._C._LinalgBackend.Default


def _apply_precision() -> None:
    mode = _options.get("ACL_PRECISION_MODE")
    float16 = None if mode is None else mode == "allow_fp32_to_fp16"
    _C.set_precision(float16, bool(matmul.allow_hf32), matmul.cube_math_type)


def use_compatible_impl(is_enable: bool) -> None:
    """Makes `gelu`, max pooling, attention and `gather` behave more as they do in PyTorch.

    Call it first: on a card, most of these ops read the switch only when they first run.
    """
    set_option({_COMPATIBLE: "1" if is_enable else "0"})


def are_compatible_impl_enabled() -> bool:
    """What `use_compatible_impl` last set, or else whether TORCH_NPU_USE_COMPATIBLE_IMPL is 1."""
    return _C.uses_compatible_impl()


def set_compile_mode(jit_compile: bool = False) -> None:
    """Turns the card's JIT compiler on or off. While it is on, few dtypes are checked."""
    set_option({"jitCompile": "enable" if jit_compile else "disable"})


def is_jit_compile_false() -> bool:
    """Whether the card's JIT compiler is off. At first it is on only on the 910A and the 310P."""
    return not _C.compiles_just_in_time()


def set_op_timeout_ms(timeout: int) -> None:
    """Stores how long a card may spend on one op, which has no effect here."""
    if operator.index(timeout) < 0:
        raise OverflowError("can't convert negative value to unsigned int")
    if timeout >= 1 << 32:
        raise RuntimeError("Overflow when unpacking unsigned int")
    _options["opTimeoutMs"] = str(timeout)


def set_mm_bmm_format_nd(is_nd: bool = True) -> None:
    """Stores whether a linear layer's weights keep the plain format, which here they always do."""
    _options["mmBmmFormatNd"] = "enable" if is_nd else "disable"


def get_mm_bmm_format_nd() -> bool:
    """What `set_mm_bmm_format_nd` last set: at first True."""
    return _options.get("mmBmmFormatNd") != "disable"


def get_device_limit(device: int) -> dict[str, int]:
    """How many cube and vector cores this process may use on a card: by default, all."""
    card = get_device_properties(_checked_index(device))
    whole = {"cube_core_num": card.cube_core_num, "vector_core_num": card.vector_core_num}
    return whole | _device_limits.get(device, {})


def set_device_limit(device: int, cube_num: int = -1, vector_num: int = -1) -> None:
    """Stores a limit on a card's cores, which has no effect here. A process can call it once."""
    if _device_limits:
        raise RuntimeError(
            "Function 'set_device_limit' has already been called, You can only set this interface "
            "once."
        )
    _device_limits[_checked_index(device)] = _limits(cube_num, vector_num)


def get_stream_limit(stream: torch.Stream) -> dict[str, int]:
    """How many cube and vector cores a stream may use: by default, as many as its card may."""
    return get_device_limit(_checked(stream).device_index) | _stream_limits.get(stream, {})


def set_stream_limit(stream: torch.Stream, cube_num: int = -1, vector_num: int = -1) -> None:
    """Stores a limit on a stream's cores, which has no effect here. -1 leaves one as it is."""
    _stream_limits.setdefault(_checked(stream), {}).update(_limits(cube_num, vector_num))


def reset_stream_limit(stream: torch.Stream) -> None:
    """Lets a stream use all of the card's cores again."""
    _stream_limits.pop(_checked(stream), None)


def _checked(stream: torch.Stream) -> torch.Stream:
    if not isinstance(stream, torch.Stream):
        raise AssertionError(f"stream should be torch_npu.npu.Stream, could not be {type(stream)}")
    return stream


def _checked_index(device: int) -> int:
    if type(device) is not int:
        raise TypeError(f"device must be an int, but got {type(device).__name__}")
    return _existing_index(device)


def _limits(cube_num: int, vector_num: int) -> dict[str, int]:
    given = {"cube_core_num": cube_num, "vector_core_num": vector_num}
    return {name: operator.index(count) for name, count in given.items() if count != -1}
