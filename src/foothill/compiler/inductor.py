"""Inductor on npu: the CPU's C++ kernels, each submitted to a stream like any other task."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch._inductor import config, custom_graph_pass
from torch._inductor.codegen import common, cpp, cpu_device_op_overrides, wrapper
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.runtime.cache_dir_utils import cache_dir
from torch._inductor.utils import convert_shape_to_inductor
from torch._inductor.virtualized import V
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from foothill import _C
from foothill.compiler import in_place, input_accesses, levels, limits, replay, streams

# In the tag that Inductor and AOTAutograd put in the keys of their caches on disk.
_TAG = " foothill "
_REPLAYED = " replayed"
# Inductor's line for a device that it does not know. It is slow, and forgets which card.
_ALLOCATION = re.compile(r"= empty_strided\((.*), device='npu', dtype=([\w.]+)\)")

# Inductor takes any device that it does not know for a GPU, and reads these settings for it.
_AS_FOR_THE_CPU = {"cuda_backend": "cpp", "split_reductions": False, "triton.cudagraphs": False}
# It would move convolutions to channels_last, and a card's results are contiguous.
_AS_FOR_A_CARD = {"layout_optimization": False}


class _KernelGroup(cpp.KernelGroup):
    def call_kernel(self, wrapper: Any, kernel_name: str, **_for_debugging: Any) -> None:
        _, names, types = self.args.cpp_argdefs()
        uses, parts = "", ""
        for place, (name, type_) in enumerate(zip(names, types, strict=True)):
            use, its_parts = _use(wrapper, place, name, type_)
            uses, parts = uses + use, parts + its_parts
        arguments = "".join(f"{name}, " for name in names)
        wrapper.writeline(f"launch_on_npu({kernel_name}, {uses!r}, ({arguments}), ({parts}))")


def _use(wrapper: Any, place: int, name: str, type_: str) -> tuple[str, str]:
    """A kernel argument's letter for `_C.launch`, and the code for its parts."""
    if not type_.endswith("*"):
        return "-", ""
    write = not type_.startswith("const")
    whole = "w" if write else "r"
    inputs = V.graph.graph.find_nodes(op="placeholder")
    source = next((node for node in inputs if V.graph.qualify_name(node.target) == name), None)
    if source is None:
        return whole, ""
    base, accesses = source.meta["val"], input_accesses.of_current_graph().parts
    if any(view is base for view in accesses[source, write]):
        return whole, ""
    views = [(each, view) for each in {False, write} for view in accesses[source, each]]
    if not accesses[source, write] or any(free_unbacked_symbols(view) for _, view in views):
        return whole.upper(), ""

    def code(numbers: Sequence[Any]) -> str:
        return str(wrapper.codegen_shape_tuple(convert_shape_to_inductor(numbers)))

    parts = set()
    for written, view in views:
        offset = view.storage_offset() * view.itemsize - base.storage_offset() * base.itemsize
        start = f"{place}, {written}, {view.itemsize}, *{code([offset])}"
        parts.add(f"({start}, {code(view.shape)}, {code(view.stride())}), ")
    return "p", "".join(sorted(parts))


class _Scheduling(cpp.CppScheduling):
    def reset_kernel_group(self) -> None:
        self.kernel_group = _KernelGroup()  # type: ignore[no-untyped-call]


class _OnCard(wrapper.PythonWrapperCodegen):
    def make_allocation(self, name: str, device: torch.device, *args: Any, **kwargs: Any) -> str:
        line: str = super().make_allocation(name, device, *args, **kwargs)  # type: ignore[no-untyped-call]
        index = -1 if device.index is None else device.index
        return _ALLOCATION.sub(rf"= new_npu_buffer(\1, \2, {index})", line)


class _SubgraphWrapper(_OnCard, wrapper.SubgraphPythonWrapperCodegen):
    pass


class _Wrapper(_OnCard):
    @staticmethod
    def create(is_subgraph: bool, name: Any, parent: Any, signatures: Any = None) -> Any:
        return _SubgraphWrapper(name, parent, signatures) if is_subgraph else _Wrapper()  # type: ignore[no-untyped-call]

    def write_header(self) -> None:
        super().write_header()
        self.header.writeline("from foothill._C import launch as launch_on_npu")
        self.header.writeline("from foothill._C import new_buffer as new_npu_buffer")

    def generate_after_suffix(self, result: Any) -> None:
        super().generate_after_suffix(result)
        result.writeline("from foothill.compiler.limits import exempt")
        result.writeline("call = exempt(call)")
        card = replay.only_card(V.graph.graph)
        if card is not None and torch.compiler.config.cache_key_tag.endswith(_REPLAYED):
            mutated = tuple(V.graph.mutated_input_idxs)
            result.writeline("from foothill.compiler.replay import Replayer")
            result.writeline(f"call = Replayer(call, {card}, {mutated}, {V.graph.is_backward})")


class _UsualDecompositions(dict[Any, Any]):
    """Inductor pickles a table for its cache key, and caches nothing if that fails. This one
    follows from the settings and the tag, which are in the key already."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return dict, ()


@functools.cache
def _source_digest() -> str:
    """Code on disk that another version of this package wrote may not suit this one."""
    sources = tuple(str(path) for path in sorted(Path(__file__).parent.glob("*.py")))
    return custom_graph_pass.get_hash_for_files(sources).hex()


def register() -> None:
    """Gives Inductor the code generators for npu."""
    common.register_backend_for_device("npu", _Scheduling, _Wrapper)
    common.register_device_op_overrides("npu", cpu_device_op_overrides.CpuDeviceOpOverrides())


def with_npu(compile_fx: Callable[..., Any], compile_fx_inner: Callable[..., Any]) -> Any:
    """Inductor's entry point, with the deterministic level and with npu's own graph replay."""

    @functools.wraps(compile_fx)
    def compile_with_npu(
        model_: torch.fx.GraphModule,
        example_inputs_: Sequence[Any],
        inner_compile: Callable[..., Any] = compile_fx_inner,
        config_patches: dict[str, Any] | None = None,
        decompositions: levels.Decompositions | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        tag = torch.compiler.config.cache_key_tag
        # It calls itself again once it has applied the patches.
        if _TAG in tag or not _uses_npu(model_, example_inputs_):
            given = (inner_compile, config_patches, decompositions, *args)
            return compile_fx(model_, example_inputs_, *given, **kwargs)

        if streams.are_used(model_):
            return streams.as_traced(model_)
        _C.require_emulator("Inductor")
        check_backward = limits.check(model_, example_inputs_)
        _C.skip_frames_in(cache_dir())
        patches = dict(config_patches or {})
        replayed = patches.get("triton.cudagraphs", config.triton.cudagraphs)
        patches |= _AS_FOR_THE_CPU | _AS_FOR_A_CARD
        tag += f"{_TAG}{_source_digest()} level {_C.deterministic_level()}"
        tag += f" limits {_C.limits_enforced()} {_C.uses_compatible_impl()}"
        tag += _REPLAYED if replayed else ""
        tagged = _cache_key_tag(tag)
        with config.patch(patches):
            table = select_decomp_table() if decompositions is None else decompositions
        with levels.compiling(table) as table, in_place.preferred():
            if decompositions is None:
                table = _UsualDecompositions(table)
            # Backward is compiled later, through `inner_compile`, so that needs the tag as well.
            given = (tagged(inner_compile), patches, table, *args)
            return check_backward(tagged(compile_fx)(model_, example_inputs_, *given, **kwargs))

    return compile_with_npu


@contextlib.contextmanager
def _cache_key_tag(tag: str) -> Iterator[None]:
    """Sets the tag. As a decorator this can nest, which PyTorch's own patch cannot always."""
    with torch.compiler.config.patch(cache_key_tag=tag):  # type: ignore[attr-defined]
        yield


def _uses_npu(model: Any, inputs: Sequence[Any]) -> bool:
    devices = {value.device for value in inputs if isinstance(value, torch.Tensor)}
    if isinstance(model, torch.fx.GraphModule):
        devices |= replay.devices_in(model.graph)
    return any(device.type == "npu" for device in devices)
