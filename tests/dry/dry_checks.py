"""Checks that need to be inside a dry run. One process makes them all, and prints what failed."""

import json
import os
import pickle
import shutil
import sys
import tempfile
import traceback
from pathlib import Path

import numpy
import pytest
import torch
import torch.nn.functional as F
from torch.utils.flop_counter import FlopCounterMode

import foothill
from foothill import _C

GIB = 1 << 30
CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function
    return function


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def large(*shape, **options):
    return torch.randn(*(shape or (1024, 1024)), device="npu", **options)


@check
def large_work_is_allocated_and_touches_no_memory():
    large().sum()  # PyTorch loads code for the first meta kernel.
    before, allocated = resident(), torch.npu.memory_allocated()
    x = large(32768, 32768)
    kept = [
        x @ x,
        x.t().contiguous(),
        x.half(),
        x.cpu(),
        x.to("npu:1"),
        x.untyped_storage().clone(),
    ]
    kept.append(torch.add(x, 1, out=x.new_empty(0)))
    assert [each.shape for each in (kept[0], kept[-1])] == [x.shape] * 2
    assert 22 * GIB <= torch.npu.memory_allocated() - allocated < 22.1 * GIB
    assert resident() - before < 0.05 * GIB


@check
def small_tensors_keep_their_true_values():
    host = torch.arange(12.0).view(3, 4)
    result = (host.npu() @ host.npu().t()).log()
    assert torch.equal(result.cpu(), (host @ host.t()).log()) and not _C.is_stand_in(result)
    assert torch.zeros(2, device="npu").log().tolist() == [-torch.inf] * 2


@check
def ids_keep_their_true_values_when_they_are_large():
    ids = torch.randint(1000, (64, 4096))
    assert ids.npu().sum().item() == ids.sum().item()


@check
def a_large_result_of_small_inputs_is_not_computed():
    column = torch.ones(4096, 1, device="npu")
    assert _C.is_stand_in((column * column.t())[0, :4].clone())


@check
def stand_ins_spread_until_they_are_overwritten():
    total = large().sum() * 2
    assert _C.is_stand_in(total)
    assert not _C.is_stand_in(total.zero_()) and total.item() == 0


@check
def stand_ins_keep_a_program_going():
    x = large()
    assert x.isfinite().all() and not x.isnan().any() and torch.equal(x, x)
    assert (x.sum() / 0).isfinite() and x.norm() > 0
    assert 0 <= x.argmax() < x.numel()
    assert torch.linalg.inv(x[:4, :4]).shape == (4, 4)
    assert torch.multinomial(x[0], 1) < 1024


@check
def a_block_shows_nothing_of_its_last_owner():
    old = torch.empty(1 << 20, device="npu")
    old[:8], old[-8:], old[9000:9008] = torch.nan, torch.nan, torch.nan
    address = old.data_ptr()
    del old
    new = torch.ones(1 << 20, device="npu")
    assert new.data_ptr() == address
    assert [new[0].item(), new[-1].item(), new[9000].item()] == [0, 0, 0]


@check
def tokens_are_spread_evenly_over_experts():
    import torch_npu

    for tokens in (64, 16384):  # Scores that are computed on, and scores that are not.
        scores = large(tokens, 4096) @ large(4096, 64)
        chosen = scores.softmax(-1).topk(4).indices
        routing = torch.zeros_like(scores).int().scatter(1, chosen, 1).bool()
        fused = torch_npu.npu_moe_gating_top_k_softmax(scores, k=4)[1]
        for counts in (
            F.one_hot(chosen, 64).sum((0, 1)),
            routing.sum(0),
            fused.flatten().bincount(),
        ):
            assert counts.tolist() == [tokens * 4 // 64] * 64


@check
def a_true_mask_gives_the_true_shape():
    mask = (torch.arange(1024) % 4 == 0).npu()
    assert large()[mask].shape == (256, 1024)
    assert large().masked_select(mask).shape == (256 * 1024,)


@check
def wrong_shapes_fail_as_ever():
    for call in (torch.mm, torch.add, torch.Tensor.add_, torch.Tensor.copy_):
        with pytest.raises(RuntimeError, match=r"shapes|size"):
            call(large(1024, 512), large(1024, 513))
    with pytest.raises(RuntimeError, match="reduction dim"):
        large(32768, 16384) @ large(32768, 16384)


@check
def the_chip_refuses_as_ever():
    with pytest.raises(foothill.LimitError, match="dilation"):
        F.max_pool2d(large(8, 64, 64, 64), 2, dilation=2)


@check
def races_are_found_as_ever():
    x = large()
    torch.npu.synchronize()
    with torch.npu.stream(torch.npu.Stream()):
        x.mul_(2)
    with pytest.raises(foothill.RaceError):
        x.sum()
    torch.npu.synchronize()


@check
def the_generator_moves_on_as_ever():
    draws = []
    for size in (4, 1 << 20):
        torch.manual_seed(0)
        torch.rand(size, device="npu")
        draws.append(torch.rand(3, device="npu").tolist())
    assert draws[0] == draws[1]


@check
def a_graph_replays_its_small_steps_only():
    x, count, graph = large(16384, 16384), torch.zeros(1, device="npu"), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        total = (x @ x).clone().sum()
        count += 1
    before = resident()
    graph.replay()
    graph.replay()
    assert count.item() == 2 and _C.is_stand_in(total) and not _C.is_stand_in(count)
    assert resident() - before < 0.05 * GIB


@check
def flops_are_those_that_pytorch_counts():
    def work(device):
        images = torch.empty(8, 16, 64, 64, device=device, requires_grad=True)
        layers = torch.nn.Sequential(
            torch.nn.Conv2d(16, 32, 3, groups=2),
            torch.nn.ConvTranspose2d(32, 8, 3),
            torch.nn.Linear(64, 128),
        ).to(device)
        hidden = layers(images)
        (hidden @ hidden.mT).sum().backward()

    with FlopCounterMode(display=False) as counter:
        work("meta")
    _C.take_counts()
    work("npu")
    # PyTorch leaves the groups out of a weight's gradient, which has half the terms here.
    excess = 8 * 32 * 62 * 62 * 8 * 9 * 2
    assert _C.take_counts()[0] in (counter.get_total_flops() - excess, counter.get_total_flops())

    query = large(2, 8, 512, 64, dtype=torch.bfloat16, requires_grad=True)
    F.scaled_dot_product_attention(query, query, query, is_causal=True).sum().backward()
    assert _C.take_counts()[0] == 7 * 2 * (2 * 8 * 512 * 512 * 64)


@check
def a_model_built_on_the_host_takes_no_memory():
    before = resident()
    model = torch.nn.Sequential(torch.nn.Embedding(65536, 8192), torch.nn.Linear(8192, 65536))
    model[1].weight.data.normal_(0, 0.02)
    model.bfloat16().npu()
    assert resident() - before < 0.05 * GIB
    assert torch.randn(1 << 20).std() > 0.9  # Other tensors of the host's are computed.


@check
def nothing_uncomputed_is_saved():
    from safetensors.torch import save_file

    weight = large()
    savers = {
        "a.pt": lambda path: torch.save({"weight": weight}, path),
        "b.pt": lambda path: torch.save([weight.cpu().half()], path),
        "c.pt": lambda path: torch.save(weight.sum(), path),
        "d.safetensors": lambda path: save_file({"weight": weight}, path),
        "e.npy": lambda path: numpy.save(path, weight.cpu().numpy()),
        "f.npz": lambda path: numpy.savez(path, total=weight.sum().cpu().numpy()),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, save in savers.items():
            save(Path(folder, name))
        assert list(Path(folder).iterdir()) == []
        with Path(folder, "g.pt").open("wb") as stream:
            torch.save(weight, stream)
        with pytest.raises(pickle.UnpicklingError):
            torch.load(Path(folder, "g.pt"))
        with pytest.raises(pickle.UnpicklingError):
            pickle.loads(pickle.dumps(weight))
        torch.save(torch.arange(3).npu(), Path(folder, "h.pt"))
        assert torch.load(Path(folder, "h.pt")).tolist() == [0, 1, 2]


@check
def an_earlier_checkpoint_is_left_alone():
    folder = Path(sys.argv[1])
    path, other = folder / "pytorch_model.bin", folder / "other"
    before = path.stat()
    torch.save(large(), path)
    torch.save(torch.ones(3), path)
    other.touch()
    for harm in (
        lambda: path.open("wb"),
        lambda: other.replace(path),
        path.unlink,
        lambda: shutil.rmtree(folder, ignore_errors=True),
    ):
        with pytest.raises(PermissionError, match="does not overwrite or remove a checkpoint"):
            harm()
    assert (path.stat().st_mtime_ns, path.stat().st_size) == (before.st_mtime_ns, before.st_size)


@check
def loading_weights_reads_only_the_small_ones():
    from safetensors.torch import load_file

    folder, models = (
        Path(sys.argv[1]),
        [torch.nn.Linear(4096, 4096, device=d) for d in ("npu", "cpu")],
    )
    before = resident()
    states = [torch.load(folder / "pytorch_model.bin"), load_file(folder / "model.safetensors")]
    for state in states:
        for model in models:
            model.load_state_dict(state)
            assert model.bias.tolist() == [7.0] * 4096
    assert resident() - before < 16 << 20


if __name__ == "__main__":
    failures = {}
    for name, function in CHECKS.items():
        try:
            function()
        except BaseException:
            failures[name] = traceback.format_exc()
    print(json.dumps(failures))
