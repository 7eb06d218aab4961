"""What holds for every op. These tests follow from the definitions and from fused_cases.py."""

import itertools
import json
from pathlib import Path

import inference_cases
import pytest
import torch
import torch_npu
from fused_cases import (
    CASES,
    DEFINITIONS,
    ONE_OF_EACH,
    WITH_KERNELS,
    assert_near,
    definition_of,
    gradients,
    on_cpu_in_float64,
    op_name,
    tensors_in,
)
from torch._dynamo.eval_frame import _debug_get_cache_entry_list
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

import foothill
from foothill import _C
from foothill.ops import definitions

BY_KERNEL = {each.kernel: each for each in definitions.every()}


def step(op, arguments):
    """The results, and the gradients if there are any."""
    results = tensors_in(op(*arguments))
    outputs = [each for each in results if each.requires_grad]
    if not outputs:
        return results
    inputs = [each for each in arguments if each.requires_grad]
    return [*results, *torch.autograd.grad(outputs, inputs, [each.detach() for each in outputs])]


def copied(values):
    return tree_map_only(
        torch.Tensor, lambda x: x.detach().clone().requires_grad_(x.requires_grad), values
    )


def geometry(tensors):
    return [(each.shape, each.stride(), each.dtype) for each in tensors]


def on_meta(tensors):
    return [each.detach().to("meta").requires_grad_(each.requires_grad) for each in tensors]


def kernel_calls(row):
    """Each vendor's kernel that a row runs, forward and backward, with its arguments by name."""
    calls = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            kwargs = kwargs or {}
            if op.namespace == "npu":
                names = (argument.name for argument in op._schema.arguments)
                named = dict(zip(names, args, strict=False)) | kwargs
                detached = tree_map_only(torch.Tensor, lambda x: x.detach().clone(), named)
                calls.append((BY_KERNEL[op.name()], detached))
            return op(*args, **kwargs)

    arguments = CASES[row].on_device(requires_grad=True)
    with Recorder():
        step(CASES[row].op, arguments)
    return calls


def test_every_op_has_a_row_or_is_the_backward_of_one():
    reached = {op_name(row) for row in ONE_OF_EACH}
    for row in ONE_OF_EACH:
        if definition_of(row).gradients:
            reached |= {definition.name for definition, _ in kernel_calls(row)}
    # test_ascend950_ops.py has these.
    reached |= {name for name in DEFINITIONS if definition_of(name).chips == ["Ascend950"]}
    # These read no tensor. test_fused_attention.py and test_internal_formats.py have them.
    reached |= {"_npu_dropout_gen_mask", "empty_with_format"}
    reached |= {"empty_with_swapped_memory", "npu_change_data_ptr"}  # test_raw_memory.py
    reached |= {"npu_ifmr"}  # test_quantized_ops.py
    assert DEFINITIONS.keys() - reached == set(), "add a row to fused_cases.py"


def test_every_op_has_a_name_in_torch_npu_and_a_docstring():
    for name, overloads in DEFINITIONS.items():
        assert definitions.summary(overloads) and getattr(torch_npu, name).__doc__, name
    assert "rstd" in torch_npu.npu_rms_norm.__doc__
    assert not hasattr(torch_npu, "_npu_seeded_attention")


@pytest.mark.parametrize("row", WITH_KERNELS)
def test_a_row_calls_the_op_that_it_is_named_for(row):
    assert kernel_calls(row)[0][0].name == op_name(row)


@pytest.mark.parametrize(
    ("row", "dtype"), [(row, dtype) for row in CASES for dtype in CASES[row].dtypes], ids=str
)
def test_results_and_gradients_follow_the_formula(row, dtype):
    case = CASES[row]
    arguments = case.on_device(dtype=dtype, requires_grad=True)
    exact = on_cpu_in_float64(arguments)
    results, expected = tensors_in(case.op(*arguments)), tensors_in(case.formula(*exact))
    assert_near(results, expected, dtype, case.slack)
    is_float = expected[0].is_floating_point()
    assert results[0].dtype == (case.result_dtype or dtype if is_float else expected[0].dtype)
    assert tuple(i for i, each in enumerate(results) if each.requires_grad) == case.differentiable
    for place in case.differentiable:
        assert_near(
            gradients(tensors_in(case.op(*arguments))[place], arguments),
            gradients(tensors_in(case.formula(*exact))[place], exact),
            dtype,
        )


@pytest.mark.parametrize("row", [row for row in CASES if len(CASES[row].differentiable) > 1])
def test_the_gradients_of_several_results_add_up(row):
    case = CASES[row]
    arguments = case.on_device(requires_grad=True)
    exact = on_cpu_in_float64(arguments)
    ours, theirs = (
        torch.cat([results[place].flatten() for place in case.differentiable])
        for results in (tensors_in(case.op(*arguments)), tensors_in(case.formula(*exact)))
    )
    assert_near(gradients(ours, arguments), gradients(theirs, exact), case.dtypes[0])


@pytest.mark.parametrize("row", [row for row in WITH_KERNELS if CASES[row].takes_strides])
def test_strided_arguments_give_the_same_results_and_new_ones_are_contiguous(row):
    case = CASES[row]
    arguments = case.on_device()
    strided = [torch.stack([each, each], -1)[..., 1] for each in arguments]
    results = tensors_in(case.op(*strided))
    torch.testing.assert_close(results, tensors_in(case.op(*arguments)))
    torch.testing.assert_close(strided, arguments)
    new = [result for result in results if not any(result is each for each in strided)]
    assert all(result.is_contiguous() for result in new)
    assert all(result.untyped_storage().nbytes() == result.nbytes for result in new)


@pytest.mark.parametrize("row", WITH_KERNELS)
def test_an_op_changes_exactly_the_arguments_that_it_declares(row):
    for definition, arguments in kernel_calls(row):
        before = copied(arguments)
        versions = {name: [x._version for x in tensors_in(v)] for name, v in arguments.items()}
        definition.op(**arguments)
        changed, bumped = set(), set()
        for name, value in arguments.items():
            if not all(map(torch.equal, tensors_in(value), tensors_in(before[name]))):
                changed.add(name)
            if [x._version for x in tensors_in(value)] != versions[name]:
                bumped.add(name)
        given = {name for name in definition.writes if tensors_in(arguments.get(name))}
        assert changed == bumped == given, definition.name


@pytest.mark.parametrize("row", ONE_OF_EACH)
def test_no_tokens_give_the_promised_shapes_and_zero_gradients(row):
    case = CASES[row]
    arguments = case.on_device(tokens=0, requires_grad=True)
    if case.refusal_of_no_tokens:
        with pytest.raises(foothill.LimitError, match=case.refusal_of_no_tokens):
            step(case.op, arguments)
        _C.set_limit_mode("off")
    results, promised = step(case.op, arguments), step(case.op, on_meta(arguments))
    assert [each.shape for each in results] == [each.shape for each in promised]
    count = sum(each.requires_grad for each in arguments)
    assert not any(gradient.any() for gradient in results[len(results) - count :])


@pytest.mark.parametrize("row", CASES)
def test_the_meta_kernel_promises_what_the_device_gives(row):
    case = CASES[row]
    arguments = case.on_device(dtype=case.dtypes[-1], requires_grad=True)
    assert geometry(step(case.op, on_meta(arguments))) == geometry(step(case.op, arguments))


@pytest.mark.parametrize("row", [r for r in WITH_KERNELS if not definition_of(r).has_collective])
def test_an_op_is_one_task_that_allocates_its_results_and_nothing_else(row):
    definition, arguments = kernel_calls(row)[0]
    torch.npu.reset_peak_memory_stats()
    tasks = _C.task_count()
    results = definition.op(**arguments)
    assert _C.task_count() == tasks + 1
    assert torch.npu.max_memory_allocated() == torch.npu.memory_allocated()
    assert all(result.is_npu for result in tensors_in(results))


@pytest.mark.parametrize("row", [row for row in ONE_OF_EACH if row in WITH_KERNELS])
def test_the_checker_sees_each_argument_and_the_host_never_waits(row):
    side = torch.npu.Stream()
    for place in range(len(CASES[row].on_device())):
        arguments = CASES[row].on_device()
        torch.npu.synchronize()
        CASES[row].op(*arguments)
        with torch.npu.stream(side), pytest.raises(foothill.RaceError):
            arguments[place].zero_()
        torch.npu.synchronize()


@pytest.mark.parametrize("row", WITH_KERNELS)
def test_a_graph_replays_forward_and_backward_on_new_values(row):
    case = CASES[row]
    arguments = case.on_device(requires_grad=True)
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        results = step(case.op, arguments)
    fresh = case.on_device(requires_grad=True)
    for argument, values in zip(arguments, fresh, strict=True):
        argument.detach().copy_(values.detach())
    graph.replay()
    torch.testing.assert_close(results, step(case.op, fresh), rtol=0, atol=0)


def compiled_row(row):
    """A compilation takes long, so of the many inference ops only two have one by default."""
    is_slow = row in inference_cases.CASES.keys() - {"dynamic_quant", "scatter_pa_kv_cache"}
    return pytest.param(row, marks=pytest.mark.slow) if is_slow else row


@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize(
    "backend",
    ["aot_eager", *(pytest.param(x, marks=pytest.mark.slow) for x in ("inductor", "npugraph_ex"))],
)
@pytest.mark.parametrize("row", [compiled_row(row) for row in ONE_OF_EACH if row in WITH_KERNELS])
def test_one_compilation_serves_every_number_of_tokens(row, backend):
    case = CASES[row]

    def call(*arguments):
        return case.op(*arguments)

    compiled = torch.compile(call, backend=backend, fullgraph=True, dynamic=True)
    for tokens in (7, 9, 13):
        arguments = case.on_device(tokens, requires_grad=True)
        others = copied(arguments)
        torch.testing.assert_close(step(compiled, arguments), step(case.op, others))
        torch.testing.assert_close(arguments, others)
    # Not the backend's calls: Dynamo starts over when it finds that an op needs a float's value.
    assert len(_debug_get_cache_entry_list(call)) == 1


def half_of(value, dim, rank):
    if isinstance(value, int):
        return value // 2
    return tree_map_only(torch.Tensor, lambda x: x.tensor_split(2, dim)[rank], value)


def joined(dim, first, second):
    if dim == "whole":
        torch.testing.assert_close(first, second)
        return first
    return first + second if dim == "sum" else torch.cat([first, second], dim)


# tests/distributed splits the ops that contain a collective.
@pytest.mark.parametrize(
    "row",
    [
        r
        for r in WITH_KERNELS
        if definition_of(r).has_sharding and not definition_of(r).has_collective
    ],
)
def test_each_sharding_gives_parts_that_join_into_the_whole_result(row):
    tried = 0
    for definition, arguments in kernel_calls(row):
        whole = tensors_in(definition.op(**copied(arguments)))
        for sharding in definition.shardings(**arguments):
            parts = []
            for rank in range(2):
                local = copied(arguments)
                for name, dim in sharding.arguments.items():
                    local[name] = half_of(local[name], dim, rank)
                parts.append(tensors_in(definition.op(**local)))
            results = [joined(*each) for each in zip(sharding.results, *parts, strict=True)]
            torch.testing.assert_close(results, whole)
            tried += 1
    assert tried or row not in ONE_OF_EACH or row == "cross_entropy_loss"  # A mean is not split.


@pytest.mark.parametrize("row", WITH_KERNELS)
def test_no_op_takes_float64_or_tensors_on_the_host(row):
    case = CASES[row]
    arguments = case.on_device(dtype=torch.float64)
    with pytest.raises(NotImplementedError, match="with arguments from the 'CPU' backend"):
        case.op(*(each.cpu() for each in arguments))
    if any(each.dtype == torch.float64 for each in arguments):
        with pytest.raises(RuntimeError, match="not implemented for DT_DOUBLE"):
            case.op(*arguments)
        _C.set_limit_mode("off")
        expected = tensors_in(case.formula(*on_cpu_in_float64(arguments)))
        results = tensors_in(case.op(*arguments))
        # Their scales and statistics stay in float32.
        if row in inference_cases.CASES or any(w in row for w in ("quant", "sparse", "re_routing")):
            assert_near(results, expected, slack=case.slack)
        else:
            torch.testing.assert_close(results, expected, check_device=False)


def test_a_310p_refuses_bfloat16_and_the_ops_that_it_does_not_have(python):
    source = """
        import json, torch, foothill
        from fused_cases import CASES, ONE_OF_EACH, WITH_KERNELS, definition_of

        def outcome(row, dtype):
            arguments = CASES[row].on_device(dtype=dtype)
            try:
                CASES[row].op(*arguments)
            except foothill.LimitError as error:
                return str(error)
            return ""

        rows = [r for r in ONE_OF_EACH if r in WITH_KERNELS and not definition_of(r).has_collective]
        print(json.dumps({r: [outcome(r, torch.half), outcome(r, torch.bfloat16)] for r in rows}))
    """
    result = python(source, options=["--chip", "310p"], cwd=Path(__file__).parent)
    for row, (half, bfloat16) in json.loads(result.stdout).items():
        chips = definition_of(row).chips
        if chips and "Ascend310P" not in chips:
            assert f"{op_name(row)}: this op is not supported on Ascend310P" in half
        elif row == "anti_quant":  # The row has int4, and this chip's kernel takes only int8.
            assert "Tensor x not implemented for DT_INT32" in half
        else:
            assert half == "", row
            assert "DT_BFLOAT16" in bfloat16 or torch.bfloat16 not in CASES[row].dtypes, row


PLACEHOLDERS = {"str": "", "bool": False, "float": 1.0, "List[int]": [1]}


@pytest.mark.parametrize("definition", definitions.every(), ids=lambda each: str(each.op))
def test_none_for_a_required_argument_gets_a_plain_error(definition):
    declared = definition.op._schema.arguments
    types = {x.name: str(x.type) for x in declared if not isinstance(x.type, torch.OptionalType)}
    tensors = [name for name in types if types[name] == "Tensor"]

    def arguments(tensor):
        values = PLACEHOLDERS | {
            "Tensor": tensor,
            "List[Tensor]": [] if tensor is None else [tensor],
        }
        return {x.name: values.get(types[x.name], 1) if x.name in types else None for x in declared}

    def refusal(arguments):
        with pytest.raises(RuntimeError) as caught:
            definition.op(**arguments)
        return str(caught.value)

    for device, requires_grad in itertools.product(["npu", "meta"], [False, True]):
        tensor = torch.ones(2, device=device, requires_grad=requires_grad)
        for name in (name for name in types if types[name] != "bool"):  # PyTorch makes it False.
            expected = f"{name} is required, but got None" if name in tensors else f"'{name}'"
            assert expected in refusal(arguments(tensor) | {name: None})
        for name in (x.name for x in declared if "List[Tensor]" in str(x.type)):
            message = refusal(arguments(tensor) | {name: [tensor, None]})
            assert f"'{name}'" in message or f"{name} should hold only tensors" in message
    assert not tensors or "None" in refusal(arguments(None)).splitlines()[0]
