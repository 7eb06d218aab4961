"""The vendor's graph compiler as an object, for programs that call it without torch.compile."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch


@dataclasses.dataclass(slots=True)
class CompilerConfig:
    """The compiler's options. With `force_eager` a graph runs op by op, and is not captured. The
    others are stored, and have no effect."""

    # Source: Ascend/torchair, npugraph_ex/npugraph_ex/configs/compiler_config.py.
    force_eager: bool = False
    capture_error_mode: str = "global"
    capture_limit: int = 64
    clone_input: bool = True
    clone_output: bool = False
    data_dump_dir: str = "./"
    data_dump_stage: str = "optimized"
    deadlock_check: bool = False
    disable_static_kernel_compile_cache: bool = False
    dump_tensor_data: bool = False
    force_recapture: bool = False
    frozen_parameter: bool = False
    inplace_pass: bool = True
    input_inplace_pass: bool = True
    mode: str = "npugraph_ex"
    pattern_fusion_pass: bool = True
    post_grad_custom_post_pass: object = None
    post_grad_custom_pre_pass: object = None
    remove_cat_ops: bool = True
    remove_noop_ops: bool = True
    reuse_graph_pool_in_same_fx: bool = True
    static_kernel_compile: bool = False
    super_kernel_debug_options: object = None
    super_kernel_optimize: bool = False
    super_kernel_optimize_options: object = None
    use_graph_pool: object = None
    _vllm_aclnn_static_kernel_sym_index: int = 0
    _vllm_aclnn_static_kernel_sym_range: object = None


def _process_kwargs_options(config: CompilerConfig, kwargs: Mapping[str, Any]) -> None:
    """Sets the options that torch.compile passes as `options`."""
    known = [field.name for field in dataclasses.fields(config)]
    for name, value in (kwargs.get("options") or {}).items():
        if name not in known:
            raise ValueError(f"Invalid option '{name}'. Supported attributes are: {known}")
        setattr(config, name, value)


class _CompiledFxGraph:
    """A compiled graph, to be called as the original."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *args: Any) -> Any:
        return self._function(*args)

    def get_code(self) -> str:
        """Source that a cache could load the graph from. There is none, so it is empty."""
        return ""


class _NpuFxCompiler:
    """A backend for torch.compile. vllm-ascend wraps its `_get_compiled_gm`."""

    def __init__(self, config: CompilerConfig) -> None:
        self.config = config

    def __call__(self, module: torch.fx.GraphModule, inputs: Sequence[Any], **kwargs: Any) -> Any:
        _process_kwargs_options(self.config, kwargs)
        return self._get_compiled_gm(module, inputs)

    def _get_compiled_gm(self, gm: torch.fx.GraphModule, example_inputs: Sequence[Any]) -> Any:
        gm.recompile()  # A caller may have edited its nodes, as vllm-ascend does.
        backend: Any = torch._dynamo.lookup_backend("npugraph_ex")
        options = {"force_eager": self.config.force_eager}
        return _CompiledFxGraph(backend(gm, list(example_inputs), options=options))


def get_npu_backend(
    *, compiler_config: CompilerConfig | None = None, custom_decompositions: object = None
) -> Callable[..., Any]:
    """A backend for torch.compile. `custom_decompositions` has no effect."""
    return _NpuFxCompiler(compiler_config or CompilerConfig())


def register_replacement(
    search_fn: Callable[..., Any],
    replace_fn: Callable[..., Any],
    example_inputs: Sequence[Any],
    trace_fn: object = None,
    extra_check: object = None,
    search_fn_pattern: object = None,
    scalar_workaround: object = None,
    skip_duplicates: bool = False,
) -> None:
    """Has no effect: a graph runs the ops that the program called, and no pattern is fused."""
