"""Settings that tune a card. They are stored, and have no effect on the emulator."""

from __future__ import annotations

from types import SimpleNamespace

config = SimpleNamespace(allow_internal_format=False)
matmul = SimpleNamespace(allow_hf32=False)
conv = SimpleNamespace(allow_hf32=True)

_options: dict[str, str] = {"jitCompile": "disable"}


def set_option(option: dict[str, object]) -> None:
    if not isinstance(option, dict):
        raise TypeError("npu option must be a dict.")
    _options.update({name: str(value) for name, value in option.items()})


def set_compile_mode(jit_compile: bool = False) -> None:
    set_option({"jitCompile": "enable" if jit_compile else "disable"})


def is_jit_compile_false() -> bool:
    return _options["jitCompile"] == "disable"
