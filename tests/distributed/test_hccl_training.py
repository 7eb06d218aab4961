"""PyTorch's ways to train on many cards, with the checker and the limits on, against one CPU."""

import copy
import os
import warnings

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from hccl_ranks import on_ranks
from torch import nn
from torch.distributed import pipelining
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import (
    CPUOffloadPolicy,
    FullyShardedDataParallel,
    MixedPrecisionPolicy,
    fully_shard,
)
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

from foothill.checkpoint import checkpoint_exclude_wrapper, checkpoint_wrapper

WIDTH = 8
# Rounding differs, since the ranks add their shares in another order.
CLOSE = {"rtol": 1e-4, "atol": 1e-5}
CLOSE_IN_HALF = {"rtol": 0.02, "atol": 0.004}


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.up = nn.Linear(WIDTH, 12)
        self.down = nn.Linear(12, WIDTH)

    def forward(self, x):
        return x + self.down(self.up(self.norm(x)).relu())


class WithSpare(nn.Module):
    def __init__(self):
        super().__init__()
        self.used = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.BatchNorm1d(WIDTH), Block())
        self.spare = nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        return self.used(x)


def blocks(count=3):
    torch.manual_seed(0)
    return nn.Sequential(*(Block() for _ in range(count)))


def batches(steps=range(3)):
    return [torch.randn(16, WIDTH, generator=torch.Generator().manual_seed(i)) for i in steps]


def own_shares(steps=range(3)):
    return [batch.chunk(dist.get_world_size())[dist.get_rank()].npu() for batch in batches(steps)]


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)


def loss_of(output):
    return output.float().square().mean()


def train(model, data, optimizer=None):
    optimizer = optimizer or sgd(model)
    for batch in data:
        loss_of(model(batch)).backward()
        optimizer.step()
        optimizer.zero_grad()
    return model


def assert_same_state(model, reference, tolerance=CLOSE):
    state = {
        name: (value.npu().full_tensor() if isinstance(value, DTensor) else value).cpu()
        for name, value in model.state_dict().items()
    }
    torch.testing.assert_close(state, dict(reference.state_dict()), **tolerance)


def shard(model, **options):
    for module in [*model, model]:
        fully_shard(module, **options)
    return model


@pytest.mark.parametrize("views", [False, True])
@on_ranks(2, 4)
def test_ddp_with_sync_batch_norm_and_unused_parameters(rank, views):
    torch.manual_seed(0)
    reference = WithSpare()
    # Only rank 0 starts right. DDP gives its state to the others.
    model = copy.deepcopy(reference) if rank == 0 else WithSpare()
    model = nn.SyncBatchNorm.convert_sync_batchnorm(model).npu()
    parallel = DistributedDataParallel(
        model,
        device_ids=[rank],
        find_unused_parameters=True,
        gradient_as_bucket_view=views,
        bucket_cap_mb=0.0003,
    )
    train(parallel, own_shares())
    assert_same_state(model, train(reference, batches()))


@on_ranks(2)
def test_ddp_with_a_hook_that_chains_futures():
    parallel = DistributedDataParallel(blocks().npu(), bucket_cap_mb=0.0003)
    parallel.register_comm_hook(None, default_hooks.fp16_compress_hook)
    train(parallel, own_shares(range(8)))
    assert_same_state(parallel.module, train(blocks(), batches(range(8))), CLOSE_IN_HALF)


@on_ranks(2)
def test_ddp_with_backward_on_a_device_thread():
    parallel = DistributedDataParallel(blocks().npu())
    with torch.autograd.set_multithreading_enabled(True):
        train(parallel, own_shares())
    assert_same_state(parallel.module, train(blocks(), batches()))


@on_ranks(2, timeout=None)
def test_ddp_under_pytorchs_detailed_debugging(rank, size, tmp_path):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    dist.init_process_group("hccl", f"file://{tmp_path}/store", rank=rank, world_size=size)
    parallel = train(DistributedDataParallel(blocks().npu()), own_shares())
    assert_same_state(parallel.module, train(blocks(), batches()))
    assert parallel._get_ddp_logging_data()["avg_backward_compute_time"] > 0


@on_ranks(2)
def test_ddp_with_a_sharded_optimizer():
    parallel = DistributedDataParallel(blocks().npu(), static_graph=True)
    optimizer = ZeroRedundancyOptimizer(
        parallel.parameters(), torch.optim.SGD, lr=0.1, momentum=0.9
    )
    train(parallel, own_shares(), optimizer)
    assert_same_state(parallel.module, train(blocks(), batches()))


@on_ranks(2)
def test_the_older_fsdp(rank):
    model = FullyShardedDataParallel(
        blocks(), device_id=torch.device("npu", rank), auto_wrap_policy=ModuleWrapPolicy([Block])
    )
    assert_same_state(train(model, own_shares()), train(blocks(), batches()))


@on_ranks(2)
def test_ddp_reports_ranks_whose_models_differ_in_dtype(rank):
    with pytest.raises(dist.DistBackendError, match="disagree on the dtype"):
        DistributedDataParallel(blocks().npu().to([torch.float16, torch.bfloat16][rank]))


@on_ranks(2, 4)
def test_fsdp():
    assert_same_state(train(shard(blocks()), own_shares()), train(blocks(), batches()))


@on_ranks(2)
def test_fsdp_with_parameters_on_the_host():
    model = train(shard(blocks(), offload_policy=CPUOffloadPolicy()), own_shares())
    assert_same_state(model, train(blocks(), batches()))


@on_ranks(2, 4)
def test_fsdp_with_mixed_precision(size):
    precision = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
    model = train(shard(blocks(), mp_policy=precision), own_shares())

    # On one card: the CPU's kernels round more often in bfloat16.
    reference = blocks().npu()
    optimizer = sgd(reference)
    for batch in batches():
        for share in batch.npu().chunk(size):
            weights = {name: value.bfloat16() for name, value in reference.named_parameters()}
            output = torch.func.functional_call(reference, weights, share.bfloat16())
            (loss_of(output) / size).backward()
        optimizer.step()
        optimizer.zero_grad()
    assert_same_state(model, reference.cpu())


@on_ranks(2, 4)
def test_fsdp_with_activation_checkpointing():
    model = blocks()
    for index, block in enumerate(model):
        block.up = checkpoint_exclude_wrapper(block.up)
        model[index] = checkpoint_wrapper(block, swap_inputs=index == 1)
    assert_same_state(train(shard(model), own_shares()), train(blocks(), batches()))


def split_layers(model, mesh):
    for block in model:
        parallelize_module(block, mesh, {"up": ColwiseParallel(), "down": RowwiseParallel()})
    return model


@on_ranks(2, 4)
def test_tensor_parallelism(size):
    model = split_layers(blocks().npu(), init_device_mesh("npu", (size,)))
    # A foreach step cannot mix tensors with DTensors, on any accelerator.
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, foreach=False)
    train(model, [batch.npu() for batch in batches()], optimizer)
    assert_same_state(model, train(blocks(), batches()))


@on_ranks(4)
def test_tensor_parallelism_inside_fsdp():
    mesh = init_device_mesh("npu", (2, 2), mesh_dim_names=("data", "tensor"))
    model = shard(split_layers(blocks().npu(), mesh["tensor"]), mesh=mesh["data"])
    shares = [batch.chunk(2)[mesh["data"].get_local_rank()].npu() for batch in batches()]
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, foreach=False)
    assert_same_state(train(model, shares, optimizer), train(blocks(), batches()))


@pytest.mark.parametrize("schedule", ["GPipe", "1F1B", "Interleaved1F1B"])
@on_ranks(2, 4)
def test_a_pipeline(rank, size, schedule):
    count = size * (2 if schedule.startswith("Interleaved") else 1)
    own = blocks(count)[rank::size].npu()
    stages = [
        pipelining.PipelineStage(block, rank + i * size, count, torch.device("npu", rank))
        for i, block in enumerate(own)
    ]
    runner = getattr(pipelining, f"Schedule{schedule}")(
        stages if len(stages) > 1 else stages[0], 4, loss_fn=lambda output, _: loss_of(output)
    )
    optimizer = sgd(own)
    for batch in batches():
        runner.step(*[batch.npu()][: rank == 0], target=batch.npu() if rank == size - 1 else None)
        optimizer.step()
        optimizer.zero_grad()
    assert_same_state(own, train(blocks(count), batches())[rank::size])


def train_from_checkpoint(folder, steps):
    warnings.filterwarnings("ignore", "HCCL doesn't support gather")
    model = shard(blocks())
    optimizer = sgd(model)

    def state():
        return dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True))

    if steps.start > 0:
        dcp.load(saved := state(), checkpoint_id=folder)
        set_state_dict(
            model, optimizer, model_state_dict=saved["model"], optim_state_dict=saved["optimizer"]
        )
    train(model, own_shares(steps), optimizer)
    dcp.save(state(), checkpoint_id=folder / "end" if steps.start > 0 else folder)
    assert_same_state(model, train(blocks(), batches(range(steps.stop))))


def test_a_checkpoint_saved_on_four_ranks_loads_on_two(ranks, tmp_path):
    for size, steps in (4, range(2)), (2, range(2, 4)):
        outcomes = ranks(train_from_checkpoint, size, {"folder": tmp_path, "steps": steps})
        assert [outcome.code for outcome in outcomes] == [0] * size, outcomes[0].output
