"""Compiled code gets the verdicts of eager code, in forward and in backward."""

import itertools
import re
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch._dynamo.exc import BackendCompilerFailed
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten
from torch.utils.checkpoint import checkpoint

from foothill import LimitError
from foothill.compiler.trial import Trial

pytestmark = pytest.mark.filterwarnings("error:foothill. under torch.compile")


@pytest.fixture(autouse=True)
def fresh_start():
    torch.compiler.reset()


def leaf(dtype=torch.float64):
    return torch.rand(4, 4, dtype=dtype).npu().requires_grad_()


def refusal(action):
    """The op that is refused, if any, and the action's result."""
    try:
        return None, action()
    except (LimitError, BackendCompilerFailed) as error:
        if not isinstance(getattr(error, "inner_exception", error), LimitError):
            raise
        return re.search(r"refuses this (\S+)\.", str(error))[1], None


def verdict(function, *inputs):
    """What is refused in forward, and what in backward from the first result."""
    in_forward, result = refusal(lambda: function(*inputs))
    if in_forward:
        return in_forward, None
    first = tree_leaves(result)[0]
    return None, refusal(lambda: first.backward(torch.empty_like(first)))[0]


class WideBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x + 1

    @staticmethod
    def backward(ctx, gradient):
        return gradient @ gradient


def refused_in_backward(x):
    """The chip takes float64 here, but not in the `masked_fill_` of its backward."""
    return torch.fmax(x, x.detach() + 1)


def written_into(x):
    result = torch.zeros_like(x)
    result[:2] = refused_in_backward(x)[:2]
    return result


def without_grad(x):
    with torch.no_grad():
        constant = refused_in_backward(x)
    return x + constant


def with_graph_break(x):
    y = refused_in_backward(x)
    torch._dynamo.graph_break()
    return y + 1


FINE, FILL = (None, None), (None, "aten::masked_fill_")
PROGRAMS = {
    "forward": (lambda x: x @ x, ("aten::matmul", None)),
    "forward inside a composite": (lambda x: x.masked_fill(x > 0, 1), ("aten::masked_fill_", None)),
    "forward of a norm": (lambda x: F.group_norm(x, 2), ("aten::native_group_norm", None)),
    "backward": (lambda x: refused_in_backward(x) + 1, FILL),
    "custom function": (WideBackward.apply, (None, "aten::matmul")),
    "setitem": (written_into, FILL),
    "checkpoint": (lambda x: checkpoint(refused_in_backward, x, use_reentrant=False), FILL),
    "graph break": (with_graph_break, FILL),
    "unused result": (lambda x: (x + 1, refused_in_backward(x)), FINE),
    "detached": (lambda x: x + refused_in_backward(x).detach(), FINE),
    "no_grad": (without_grad, FINE),
    "another formula when fake": (lambda x: (x + 1).cumprod(0), FINE),
    "vmap": (torch.vmap(lambda row: row + 1), FINE),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_verdict_is_the_eager_one(name):
    function, expected = PROGRAMS[name]
    compiled = torch.compile(lambda x: function(x), backend="npu")
    assert verdict(function, leaf()) == verdict(compiled, leaf()) == expected


@pytest.mark.parametrize("options", [{}, {"backend": "npugraph_ex", "dynamic": True}], ids=str)
def test_on_other_backends_and_on_every_run(options):
    compiled = torch.compile(refused_in_backward, **options)
    assert [verdict(compiled, leaf()) for _ in range(3)] == [FILL] * 3


def test_a_result_is_checked_when_it_first_gets_a_gradient():
    compiled = torch.compile(PROGRAMS["unused result"][0], backend="npu")
    assert verdict(compiled, leaf()) == FINE
    assert verdict(lambda x: compiled(x)[1], leaf()) == FILL


def test_a_warning_leaves_the_gradient_right(limits):
    limits("warn")
    x = leaf()
    result = torch.compile(WideBackward.apply, backend="npu")(x)
    with pytest.warns(UserWarning, match="would refuse this aten::matmul"):
        result.backward(torch.ones_like(result))
    assert x.grad.tolist() == [[4.0] * 4] * 4


def test_the_programs_hooks_see_no_fake_tensor():
    packed = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: packed.append(t) or t, lambda t: t):
        result = torch.compile(lambda x: x.sin().sum(), backend="npu")(leaf(torch.float32))
    result.backward()
    assert [type(tensor) for tensor in packed] == [torch.Tensor]


def graph_of(function, inputs):
    """A graph of one call, as Dynamo would give it, without the cost of tracing."""
    graph = torch.fx.Graph()
    call = graph.call_function(function, tuple(graph.placeholder(f"x{i}") for i in range(inputs)))
    call.meta["example_value"] = torch.ones(1)
    graph.output(call)
    return torch.fx.GraphModule({}, graph)


def test_a_call_that_cannot_be_tried_is_named():
    def needs_real_memory(x):
        return torch.from_numpy(x.detach().cpu().numpy())

    with pytest.warns(UserWarning, match="the call at .* could not be checked.*numpy"):
        Trial(graph_of(needs_real_memory, 1), [leaf()])


def refusals_of_sample(op, sample):
    """Whether eager code is refused, and whether the trial is, over forward and backward."""
    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [i for i, value in enumerate(leaves) if isinstance(value, torch.Tensor)]
    inputs = [leaves[i].detach().npu().requires_grad_(leaves[i].requires_grad) for i in places]

    def call(*tensors):
        given = dict(zip(places, tensors, strict=True))
        first, args, kwargs = tree_unflatten([given.get(*p) for p in enumerate(leaves)], structure)
        return op(first, *args, **kwargs)

    def differentiable(results):
        return {i: r for i, r in enumerate(results) if getattr(r, "grad_fn", None)}

    def eagerly():
        if outputs := list(differentiable(tree_leaves(call(*inputs))).values()):
            torch.autograd.backward(outputs, [torch.empty_like(each) for each in outputs])

    def in_trial():
        trial = Trial(graph_of(call, len(inputs)), inputs)
        if indices := list(differentiable(trial.outputs)):
            trial.backward(indices)

    return refusal(eagerly)[0], refusal(in_trial)[0]


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex128], ids=str)
def test_no_false_alarm_on_pytorchs_samples(dtype, monkeypatch):
    from torch.testing._internal.common_methods_invocations import op_db

    monkeypatch.setenv("TORCH_NPU_FALLBACK_CPU_DISABLE", "1")  # So that fallbacks are compared too.
    verdicts = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for op in op_db:
            if op.supports_autograd and dtype in op.supported_backward_dtypes("cpu"):
                for sample in itertools.islice(op.sample_inputs("cpu", dtype, True), 20):
                    try:
                        verdicts.append((op.name, *refusals_of_sample(op, sample)))
                    except (NotImplementedError, RuntimeError, TypeError):
                        continue  # Sparse, or with an argument that must stay on the host.
    assert {(name, tried) for name, eager, tried in verdicts if tried and not eager} == set()
    refused = [tried for _, eager, tried in verdicts if eager]
    assert refused.count(None) < len(refused) / 10
