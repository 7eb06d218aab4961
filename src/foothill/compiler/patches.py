"""Hooks the device into Dynamo and Inductor as each is loaded. Importing them takes a second."""

from __future__ import annotations

from typing import Any

from foothill._compat import patches

PATCHES = patches.Group(patches.ON_ACTIVATION)


@PATCHES.add(
    "torch._dynamo.backends.registry._BACKENDS",
    "torch._dynamo.backends.registry._COMPILER_FNS",
    after="torch._dynamo",
)
def _add_backends(_module: Any) -> None:
    """Adds the vendor's backends, `npu`, `npugraph_ex` and `npugraphs`, through Dynamo's hook."""
    from foothill.compiler import backends

    backends.register()


@PATCHES.add(
    "torch._dynamo.device_interface.device_interfaces",
    "torch._dynamo.trace_rules.torch_name_rule_map",
    "torch._dynamo.variables.torch.TorchInGraphFunctionVariable._get_handlers",
    "torch._dynamo.variables.user_defined.UserDefinedClassVariable._in_graph_classes",
    "torch.fx.node._side_effectful_functions",
    after="torch._dynamo",
)
def _extend_dynamo(_module: Any) -> None:
    """Dynamo has to know the device's streams, and to keep deterministic scopes in its graph."""
    from foothill.compiler import tracing

    tracing.register()


@PATCHES.add(
    "torch._dynamo.variables.builder.VariableBuilder._type_dispatch", after="torch._dynamo"
)
def _trace_pinned_arrays(dynamo: Any) -> None:
    """Dynamo knows an array by its exact type, and `.numpy()` of pinned memory is a subclass."""
    builder = dynamo.variables.builder.VariableBuilder
    original = builder._type_dispatch

    def _type_dispatch(_class: type) -> Any:
        table = original()
        if dynamo.utils.np and (wrap := table.get(dynamo.utils.np.ndarray)):
            from foothill.npu._checked_array import PinnedArray

            table[PinnedArray] = wrap
        return table

    builder._type_dispatch = classmethod(_type_dispatch)


@PATCHES.add(
    "torch._inductor.compile_fx.compile_fx",
    "torch._inductor.codegen.common.custom_backend_*",
    "torch._inductor.codegen.common.device_codegens",
    "torch._inductor.codegen.common.device_op_overrides_dict",
    after="torch._inductor.compile_fx",
)
def _extend_inductor(module: Any) -> None:
    """Adds npu's code generators, and wraps Inductor's entry point: it has no hook that runs
    before it looks in its caches, and it replays graphs only on CUDA."""
    from foothill.compiler import inductor

    inductor.register()
    module.compile_fx = inductor.with_npu(module.compile_fx, module.compile_fx_inner)


@PATCHES.add("torch._inductor.lowering.lowerings", after="torch._inductor.compile_fx")
def _unfuse_indexed_ops(module: Any) -> None:
    """The race checker must see the indices of an op that indexes an input on npu, and a fused
    kernel would hide them."""
    from foothill.compiler import input_accesses

    input_accesses.leave_indexed_ops_unfused()


@PATCHES.add(
    "torch._inductor.scheduler.BaseSchedulerNode.is_cpu", after="torch._inductor.scheduler"
)
def _schedule_as_for_the_cpu(module: Any) -> None:
    """npu's kernels are C++, and Inductor asks this before it makes a fusion meant for Triton."""

    def is_cpu(self: Any) -> bool:
        device = self.get_device()
        return device is not None and device.type in ("cpu", "npu")

    module.BaseSchedulerNode.is_cpu = is_cpu
