"""`torchair`, the older interface of the vendor's graph compiler, over `npugraph_ex`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from foothill.npu import npugraph_ex
from foothill.npu.npugraph_ex import register_replacement

__all__ = [
    "CompilerConfig",
    "get_npu_backend",
    "register_fx_node_ge_converter",
    "register_replacement",
]

# By mode: whether a graph is captured. Source: Ascend/torchair, configs/compiler_config.py.
_CAPTURES = {"max-autotune": False, "reduce-overhead": True, "npugraph_ex": True}
_Converter = TypeVar("_Converter", bound=Callable[..., Any])


class _Options:
    """A group of options that stores whatever is set, at any depth."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return vars(self).setdefault(name, _Options())


class CompilerConfig(_Options):
    """The compiler's options. `mode` and `debug.run_eagerly` decide whether a graph is captured.
    The others are stored, unchecked, and have no effect."""

    def __init__(self) -> None:
        self.mode = "max-autotune"
        self.debug.run_eagerly = False


def get_npu_backend(
    *, compiler_config: CompilerConfig | None = None, custom_decompositions: object = None
) -> Callable[..., Any]:
    """A backend for torch.compile. `custom_decompositions` has no effect."""
    config = compiler_config or CompilerConfig()
    if config.mode not in _CAPTURES:
        raise ValueError(f"mode must be one of {list(_CAPTURES)}, but it is {config.mode!r}")
    eager = config.debug.run_eagerly or not _CAPTURES[config.mode]
    return npugraph_ex.get_npu_backend(compiler_config=npugraph_ex.CompilerConfig(eager))


def register_fx_node_ge_converter(aten_op: object) -> Callable[[_Converter], _Converter]:
    """A decorator that has no effect: the op's own kernel runs, as there is no graph engine."""
    return lambda converter: converter
