"""Results whose strides, shapes or dtypes on the card are not the CPU's."""

import contextlib
import copy
import itertools

import pytest
import torch
import torch.nn.functional as F
from torch._subclasses import FakeTensorMode
from torch.nn.utils import rnn
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import foothill

aten = torch.ops.aten


def geometry(results):
    return [(each.shape, each.stride(), each.dtype) for each in tree_leaves(results)]


def fake_geometry(function, *tensors):
    with FakeTensorMode() as mode:
        return geometry(function(*map(mode.from_tensor, tensors)))


def replayed(function):
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        results = function()
    graph.replay()
    return results


def channels_last():
    return torch.randn(2, 4, 6, 3).permute(0, 3, 1, 2)


CONTIGUOUS = {
    "add": lambda x: x + 1,
    "sin": torch.sin,
    "abs": torch.abs,
    "rsub": lambda x: 1 - x,
    "where": lambda x: torch.where(x > 0, x, -x),
    "cat": lambda x: torch.cat([x, x]),
    "flip": lambda x: x.flip(0),
    "avg_pool2d": lambda x: F.avg_pool2d(x, 2),
    "foreach": lambda x: torch._foreach_mul([x], 2)[0],
    "foreach without a kernel": lambda x: torch._foreach_rsqrt([x * x + 1, x.clone().abs_()])[1],
    "clone": lambda x: x.clone(memory_format=torch.channels_last),
}


@pytest.mark.parametrize("name", CONTIGUOUS)
def test_new_results_are_contiguous(name, limits):
    function, x = CONTIGUOUS[name], channels_last()
    on_card = x.npu()
    result = function(on_card)
    assert_close(result.view(-1).cpu(), function(x).reshape(-1), rtol=0, atol=0)
    assert fake_geometry(function, on_card) == geometry(result)
    again = replayed(lambda: function(on_card))
    assert geometry(again) == geometry(result) and torch.equal(again, result)
    limits("off")
    assert geometry(function(on_card)) == geometry(function(x)) != geometry(result)


@pytest.mark.parametrize(
    "function", [torch.clone, torch.Tensor.half, torch.zeros_like, torch.ones_like, F.gelu]
)
def test_copies_and_ops_that_pytorch_allocates_for_keep_their_strides(function):
    x = channels_last().npu()
    assert function(x).stride() == x.stride()
    assert fake_geometry(function, x) == geometry(function(x))


def test_a_contiguous_result_needs_no_more_memory_and_an_allowed_op_has_the_cpus_strides():
    x = torch.ones(64, 32, device="npu").t()
    torch.npu.reset_peak_memory_stats()
    result = x * 2
    assert torch.npu.max_memory_allocated() == torch.npu.memory_allocated()
    with foothill.allow(op="mul"):
        assert (x * 2).stride() == x.stride() != result.stride()


def pooled(x):
    return F.max_pool2d(x, (3, 2), 2, return_indices=True)


def test_max_pool2d_returns_a_mask_that_backward_takes(reported):
    x = torch.randn(2, 3, 11, 14, requires_grad=True)
    on_card = x.detach().npu().requires_grad_()
    assert torch.equal(F.max_pool2d(on_card, 2).cpu(), F.max_pool2d(x, 2))
    assert "int8 mask" not in reported()
    result, mask = pooled(on_card)
    assert (mask.dtype, mask.shape) == (torch.int8, (2, 3, 6, (3 + 1) * 32))
    assert "int8 mask" in reported()
    assert fake_geometry(pooled, on_card) == geometry((result, mask))
    with torch.inference_mode():
        assert geometry(pooled(x.npu())) == geometry((result, mask))

    weights = torch.randn(result.shape)
    (expected,) = torch.autograd.grad(pooled(x)[0], x, weights)
    assert torch.equal(torch.autograd.grad(result, on_card, weights.npu())[0].cpu(), expected)
    direct = aten.max_pool2d_with_indices_backward(
        weights.npu(), on_card, (3, 2), (2, 2), (0, 0), (1, 1), False, mask
    )
    assert torch.equal(direct.cpu(), expected)
    with foothill.allow(op="max_pool2d_with_indices"):
        assert torch.equal(pooled(on_card)[1].cpu(), pooled(x)[1])


@pytest.mark.parametrize(
    ("pool", "unpool"),
    [
        (F.max_pool2d, F.max_unpool2d),
        (F.max_pool3d, F.max_unpool3d),
        (F.adaptive_max_pool3d, F.max_unpool3d),
    ],
)
def test_int32_indices_can_be_unpooled(pool, unpool, compatible_impl):
    if pool is F.max_pool2d:
        compatible_impl()
    x = torch.randn(2, 4, 4, 4)
    expected, (result, indices) = (pool(each, 2, return_indices=True) for each in (x, x.npu()))
    assert_close(indices.cpu(), expected[1].int())
    assert torch.equal(unpool(result, indices, 2).cpu(), unpool(*expected, 2))


def test_the_mask_of_dropout_is_packed():
    def dropped(x):
        return torch.native_dropout(x, 0.5, True)

    x = torch.ones(3, 50, device="npu", requires_grad=True)
    result, mask = dropped(x)
    assert (mask.dtype, mask.shape) == (torch.uint8, (32,))
    assert sum(byte.bit_count() for byte in mask.tolist()) == result.count_nonzero() > 0
    assert fake_geometry(dropped, x) == geometry((result, mask))
    assert torch.equal(torch.autograd.grad(result.sum(), x)[0], result)
    assert torch.equal(aten.native_dropout_backward(x, mask, 2.0), result)
    with pytest.raises(RuntimeError, match="16 bytes for 150 elements"):
        aten.native_dropout_backward(x, mask[:16], 2.0)
    assert torch.native_dropout(x, 0.5, False)[1].dtype == torch.bool


def test_the_statistics_of_norms():
    def norms(x):
        ones, wide = x.new_ones(3), x.new_ones(3, dtype=torch.float32)
        return (
            torch.native_layer_norm(x, [3], ones, ones, 1e-5)[1:],
            torch.native_batch_norm(x.float(), None, None, wide, wide, False, 0.1, 1e-5)[1:],
        )

    x = torch.randn(2, 3).half().npu()
    expected = [((2, 1), (1, 1), torch.float32)] * 2 + [((3,), (1,), torch.float32)] * 2
    assert geometry(norms(x)) == fake_geometry(norms, x) == expected


def everything(x):
    flat = (x.transpose(2, 3) + 1).view(-1)
    dropped, bits = torch.native_dropout(flat, 0.5, True)
    return flat.sum() + F.max_pool2d(x, 2).sum(), x.mT * 2, *pooled(x), dropped, bits


@pytest.mark.parametrize("backend", ["npu", pytest.param("inductor", marks=pytest.mark.slow)])
def test_compiled_code_agrees(backend):
    torch.compiler.reset()
    x = torch.randn(2, 3, 6, 8).npu().requires_grad_()
    results, expected = torch.compile(everything, backend=backend, fullgraph=True)(x), everything(x)
    assert geometry(results) == geometry(expected)
    assert_close(results[:4], expected[:4])
    assert_close(*(torch.autograd.grad(each[0] + each[2].sum(), x) for each in (results, expected)))


@pytest.mark.parametrize("layer", [torch.nn.LSTM, torch.nn.GRU])
@pytest.mark.parametrize("packed_on", ["cpu", "npu"])
def test_a_packed_batch_keeps_its_padding_and_recurrent_layers_skip_it(layer, packed_on):
    def run(model, packed):
        output, state = model(packed)
        padded, lengths = rnn.pad_packed_sequence(output, batch_first=True)
        return padded, lengths, state, torch.autograd.grad(padded.sum(), x)

    def packed(batch):
        return rnn.pack_padded_sequence(batch, [3, 6, 5], batch_first=True, enforce_sorted=False)

    x = torch.randn(3, 7, 2, requires_grad=True)
    model = layer(2, 4, bidirectional=True)
    batch = packed(x.to(packed_on)).to("npu")
    assert len(batch.data) == (18 if packed_on == "npu" else 14)
    assert_close(run(copy.deepcopy(model).npu(), batch), run(model, packed(x)), check_device=False)


def test_unpacking_only_reshapes(reported):
    x = torch.arange(6.0).view(3, 2).npu()
    packed = rnn.pack_padded_sequence(x, [3, 1])
    assert torch.equal(rnn.pad_packed_sequence(packed, padding_value=-1, total_length=5)[0], x)
    assert "padding_value and total_length have no effect" in reported()
    with foothill.allow(op="_pad_packed_sequence"):
        assert rnn.pad_packed_sequence(packed)[0].tolist() == [[0, 1], [2, 0], [4, 0]]


@pytest.mark.parametrize(("mode", "second"), [("error", 1), ("off", 0.5)])
def test_an_overflow_skips_every_later_optimizer(mode, second, limits, capsys):
    limits(mode)
    weights = [torch.ones(1, device="npu", requires_grad=True) for _ in range(3)]
    optimizers = [torch.optim.SGD([weight], lr=0.5) for weight in weights]
    scaler = torch.npu.amp.GradScaler(init_scale=4.0)

    def step(factor):
        scaler.scale(weights[0] + weights[1] * factor + weights[2]).backward()
        for optimizer in optimizers:
            scaler.step(optimizer)
            optimizer.zero_grad()
        scaler.update()
        return [weight.item() for weight in weights]

    assert step(torch.inf) == [0.5, 1, second]
    lines = ["Gradient overflow. Skipping step"] * 2 + ["Loss scaler reducing loss scale to 2.0"]
    assert capsys.readouterr().out.splitlines() == (lines if mode == "error" else [])
    assert step(1) == [0, 0.5, second - 0.5]


def test_the_switch_for_the_compatible_implementation(python):
    source = """
        import torch, torch.nn.functional as F
        x = torch.linspace(-3, 3, 16).view(1, 4, 4)
        deep = torch.ones([1] * 7, device="npu")
        for on in (None, False, True):
            on is None or torch.npu.use_compatible_impl(on)
            print(
                torch.npu.are_compatible_impl_enabled(),
                torch.equal(F.gelu(x.npu()).cpu(), F.gelu(x)),
                F.max_pool2d(x.npu(), 2, return_indices=True)[1].dtype,
                (deep @ deep).item(),
            )
    """
    on, off = "True True torch.int32 1.0", "False False torch.int8 1.0"
    result = python(source, env={"TORCH_NPU_USE_COMPATIBLE_IMPL": "1"})
    assert result.stdout.splitlines() == [on, off, on]


class ComparedWithFakes(TorchDispatchMode):
    """Runs each op on fake tensors too, and keeps the names of those whose layouts differ."""

    def __init__(self):
        super().__init__()
        self.compared, self.differing = set(), set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        def layouts(results):
            return [x.is_contiguous() for x in tree_leaves(results) if isinstance(x, torch.Tensor)]

        results = op(*args, **kwargs or {})
        with contextlib.suppress(Exception), FakeTensorMode() as mode:  # It may need values.
            fakes = tree_map_only(torch.Tensor, mode.from_tensor, (args, kwargs or {}))
            if layouts(op(*fakes[0], **fakes[1])) != layouts(results):
                self.differing.add(op.name())
            self.compared.add(op.name())
        return results


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_fake_tensors_have_the_devices_strides_in_pytorchs_samples(limits):
    from torch.testing._internal.common_methods_invocations import op_db

    def reversed_layout(tensor):
        order = list(reversed(range(tensor.dim())))
        moved = tensor.detach().npu().permute(order).contiguous().permute(order)
        return moved.requires_grad_(tensor.requires_grad)

    modes = {"error": ComparedWithFakes(), "off": ComparedWithFakes()}
    for op in op_db:
        if torch.float32 not in op.supported_dtypes("cpu"):
            continue
        inputs = op.sample_inputs("cpu", torch.float32, requires_grad=op.supports_autograd)
        wide = (s for s in inputs if sum(n > 1 for n in getattr(s.input, "shape", ())) > 1)
        for sample, (name, mode) in itertools.product(itertools.islice(wide, 1), modes.items()):
            limits(name)
            with contextlib.suppress(Exception):  # Such as a limit of the chip's.
                given = ((sample.input, *sample.args), sample.kwargs)
                args, kwargs = tree_map_only(torch.Tensor, reversed_layout, given)
                with mode:
                    result = tree_leaves(op.op(*args, **kwargs))[0]
                    if getattr(result, "requires_grad", False):
                        result.backward(reversed_layout(result).detach())
    assert len(modes["error"].compared) > 300
    assert not (wrong := modes["error"].differing - modes["off"].differing), " ".join(wrong)
