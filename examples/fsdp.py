"""Trains the demo's transformer on several Ascend NPUs, sharded with FSDP2 in bfloat16.

    torchrun --standalone --nproc-per-node 4 examples/fsdp.py

With --checkpoint, it resumes from that folder if it can, on any number of cards, and saves there.
"""

from __future__ import annotations

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch_npu
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.utils.data import DataLoader, DistributedSampler
from train import BATCH, Model, Windows


def sharded_model() -> nn.Module:
    torch.manual_seed(0)
    model = Model()
    precision = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
    for module in [*model.layers.layers, model]:
        fully_shard(module, mp_policy=precision)
    return model


def report(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--checkpoint", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()

    torch_npu.npu.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("hccl")
    model = sharded_model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3)

    def state(step: int) -> dict:
        weights, moments = get_state_dict(model, optimizer)
        return {"model": weights, "optimizer": moments, "step": step}

    first = 0
    if arguments.checkpoint and (arguments.checkpoint / ".metadata").exists():
        dcp.load(saved := state(0), checkpoint_id=arguments.checkpoint)
        set_state_dict(
            model, optimizer, model_state_dict=saved["model"], optim_state_dict=saved["optimizer"]
        )
        first = saved["step"]
        report(f"resumed from step {first}")

    windows = Windows()
    sampler = DistributedSampler(windows, seed=first)
    loader = DataLoader(windows, max(BATCH // dist.get_world_size(), 1), sampler=sampler)
    last = first + arguments.steps
    for step, tokens in zip(range(first + 1, last + 1), loader, strict=False):
        tokens = tokens.npu()
        logits = model(tokens[:, :-1]).float()
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step % 10 == 0 or step == last:
            dist.all_reduce(mean := loss.detach(), dist.ReduceOp.AVG)
            report(f"step {step}, loss: {mean.item():.3f}")

    if arguments.checkpoint:
        dcp.save(state(last), checkpoint_id=arguments.checkpoint)
    peak = torch.npu.max_memory_allocated() / 2**20
    report(f"cards: {dist.get_world_size()}, peak memory on each: {peak:.1f} MiB")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
