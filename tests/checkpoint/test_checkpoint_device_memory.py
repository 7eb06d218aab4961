"""Memory that exclusion and swapping save, as the npu allocator counts it."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from checkpoint_support import Counted, assert_identical, assert_matches_plain, leaf
from torch import nn

from foothill.checkpoint import checkpoint, is_recomputing
from foothill.checkpoint import checkpoint_exclude_wrapper as exclude

MIB = 2**20
WIDTH = 2048

pytestmark = pytest.mark.usefixtures("no_cyclic_gc")


@pytest.fixture(params=[128, pytest.param(16384, marks=pytest.mark.slow)])
def x(request):
    """An activation of 512 KiB, which the allocator rounds least, or of 64 MiB."""
    return torch.randn(request.param, WIDTH, dtype=torch.bfloat16).npu().requires_grad_()


def narrow_matmul():
    """Maps WIDTH to WIDTH through two columns, since a square one takes minutes on a CPU."""
    layers = nn.Linear(WIDTH, 2, bias=False), nn.Linear(2, WIDTH, bias=False)
    return nn.Sequential(*layers).to("npu", torch.bfloat16)


def measure(model, x):
    """Return the bytes held after forward and at the peak, and the loss and gradient on the CPU."""
    before = torch.npu.memory_allocated()
    torch.npu.reset_peak_memory_stats()
    loss = model(x).sum()
    held = torch.npu.memory_allocated() - before
    (gradient,) = torch.autograd.grad(loss, x)
    return held, torch.npu.max_memory_allocated() - before, (loss.detach().cpu(), gradient.cpu())


def test_deferring_saves_one_activation_in_each_of_twenty_layers(x):
    layers = [
        (nn.RMSNorm(WIDTH, device="npu", dtype=torch.bfloat16), Counted(narrow_matmul()))
        for _ in range(20)
    ]

    def model(call_region):
        def layer(norm, matmul, x):
            return F.silu(call_region(matmul, norm(x)))

        def run(x):
            for norm, matmul in layers:
                x = checkpoint(layer, norm, matmul, x)
            return x

        return run

    # What a region reaches through a closure is not its input, and is kept.
    kept, kept_peak, expected = measure(model(lambda f, h: exclude(lambda: f(h))()), x)
    deferred, deferred_peak, actual = measure(model(lambda f, h: exclude(f)(h)), x)

    print(f"{(kept - deferred) / MIB:.1f} MiB less after forward")
    print(f"{(kept_peak - deferred_peak) / MIB:.1f} MiB less at the peak")
    assert kept - deferred == pytest.approx(20 * x.nbytes, rel=0.02)
    # The peak is in the last layer's backward, when that layer's input has been recomputed.
    assert kept_peak - deferred_peak >= 19 * x.nbytes * 0.98
    assert [matmul.calls for _, matmul in layers] == [2] * 20  # once in each model
    assert_identical(actual, expected)


def test_dropping_outputs_saves_two_activations_in_a_chain_of_four(x):
    chain = narrow_matmul(), torch.relu, lambda t: t * 2, lambda t: t + 1

    def model(save_output):
        def block(x):
            for region in chain[:-1]:
                x = exclude(region, save_output=save_output)(x)
            return F.silu(exclude(chain[-1])(x))

        return lambda x: checkpoint(block, x)

    saved, _, expected = measure(model(save_output=True), x)
    dropped, _, actual = measure(model(save_output=False), x)

    print(f"{(saved - dropped) / MIB:.1f} MiB less after forward")
    # Of the three dropped outputs, ReLU's stays for its own backward.
    assert saved - dropped == pytest.approx(2 * x.nbytes, rel=0.02)
    assert_identical(actual, expected)


class TestSwapInputs:
    def test_inputs_leave_the_device(self):
        def model(swap_inputs):
            def run(x):
                for _ in range(4):
                    x = checkpoint(exclude(torch.sin), x * 2, swap_inputs=swap_inputs)
                return x

            return run

        x = leaf(128, 1024, device="npu")
        on_device, _, expected = measure(model(swap_inputs=False), x)
        swapped, _, actual = measure(model(swap_inputs=True), x)
        assert on_device - swapped == pytest.approx(4 * x.nbytes, rel=0.02)
        assert_identical(actual, expected)

    def test_inputs_wait_in_pinned_memory_and_parameters_stay(self, monkeypatch):
        copies = []
        copy = torch.Tensor.copy_

        def logged_copy(target, source, non_blocking=False):
            copies.append((target.is_pinned(), source.numel(), non_blocking))
            return copy(target, source, non_blocking)

        weight = nn.Parameter(torch.ones(5, device="npu"))
        staying = weight, weight[1:], torch.ones(2), torch.ones(0, device="npu")
        monkeypatch.setattr(torch.Tensor, "copy_", logged_copy)
        x = leaf(3, device="npu")
        checkpoint(lambda x, *others: x.sin(), x, x, *staying, swap_inputs=True)
        assert copies == [(True, 3, True)]

    @pytest.mark.parametrize(
        "view",
        [
            lambda x: x.t(),
            lambda x: x[1:, ::2],
            lambda x: x[2].expand(3, 4),
            lambda x: x[1, 1],
        ],
    )
    def test_layout_survives(self, view):
        strides = []

        def inner(exclude, x):
            strides.append(x.stride())
            return exclude(lambda t: t.unsqueeze(0).sin())(x)

        def make_block(exclude_here):
            if exclude_here is exclude:
                return lambda x: checkpoint(inner, exclude, view(x * 2), swap_inputs=True)
            return lambda x: inner(exclude_here, view(x * 2))

        assert_matches_plain(make_block, [leaf(4, 4, device="npu")])
        assert len(strides) == 3
        assert len(set(strides)) == 1

    def test_overlapping_views_share_one_copy(self, monkeypatch):
        sizes, copy = [], torch.Tensor.copy_

        def logged_copy(target, source, non_blocking=False):
            sizes.append(source.numel())
            return copy(target, source, non_blocking)

        def gradient(run):
            matrix = x * 2
            views = matrix[7], *matrix[1:5].unbind(1), matrix[2, :2], matrix[6]
            return torch.autograd.grad(
                run(lambda *v: torch.cat(v).cumsum(0).sin().sum(), *views), x
            )

        x = leaf(8, 10, device="npu")
        expected = gradient(lambda function, *views: function(*views))
        monkeypatch.setattr(torch.Tensor, "copy_", logged_copy)
        assert_identical(gradient(partial(checkpoint, swap_inputs=True)), expected)
        assert sizes == [40, 10, 10]

    def test_replay_on_another_stream_waits_for_the_copy(self):
        side = torch.npu.Stream()
        streams = []

        def block(x):
            streams.append((is_recomputing(), torch.npu.current_stream()))
            with torch.npu.stream(side):
                return x.sin()

        x = leaf(64, device="npu")
        torch.npu.synchronize()  # From here on, only the swap's own event orders the streams.
        output = checkpoint(block, x, swap_inputs=True)
        with torch.npu.stream(side):
            (gradient,) = torch.autograd.grad(output.sum(), x)
        torch.npu.synchronize()
        assert streams == [(False, torch.npu.default_stream()), (True, side)]
        assert_identical(gradient, x.cos())
