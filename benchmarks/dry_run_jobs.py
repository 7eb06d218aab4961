"""Full-size training jobs, from configs. Each prints its steps' times and its peaks as JSON.

They are written as for real cards, and know nothing of dry runs.
"""

from __future__ import annotations

import itertools
import json
import os
import statistics
import sys
import tempfile
import time
from typing import Any

import torch
import torch.distributed as dist
import transformers
from harness import peak_memory
from torch import nn

TOKENS = 4096
STEPS = 3
LLAMA = {"vocab_size": 128256, "num_key_value_heads": 8, "max_position_embeddings": 8192}
CONFIGS = {
    "8B": {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32},
    "70B": {"hidden_size": 8192, "intermediate_size": 28672, "num_hidden_layers": 80},
}


def llama(size: str) -> Any:
    sizes = CONFIGS[size]
    heads = sizes["hidden_size"] // 128
    config = transformers.LlamaConfig(**LLAMA, **sizes, num_attention_heads=heads, use_cache=False)
    return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)


def with_trainer(size: str, **settings: Any) -> list[float]:
    """The model is built on the host, and the Trainer moves it."""
    ends = []

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            ends.append(time.perf_counter())

    ids = torch.randint(LLAMA["vocab_size"], (TOKENS,))
    count = STEPS * int(os.environ.get("WORLD_SIZE", 1))
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            max_steps=STEPS,
            per_device_train_batch_size=1,
            gradient_checkpointing=True,
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
            **settings,
        )
        data = [{"input_ids": ids, "labels": ids}] * count
        transformers.Trainer(
            llama(size), arguments, train_dataset=data, callbacks=[Clock()]
        ).train()
    return ends


def in_a_loop(model: Any, device: str, steps: int = STEPS, after_step: Any = None) -> list[float]:
    model.gradient_checkpointing_enable()
    model.train()
    optimizer = torch.optim.AdamW(model.parameters(), foreach=False)
    ids = torch.randint(model.config.vocab_size, (1, TOKENS), device=device)
    ends = []
    for _ in range(steps):
        model(input_ids=ids, labels=ids).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if after_step is not None:
            after_step()
        ends.append(time.perf_counter())
    return ends


def llama_8b() -> list[float]:
    return with_trainer("8B")


def llama_8b_on_fake_tensors() -> list[float]:
    """PyTorch's own way to estimate memory. It stops at `.item()`, so it cannot run the Trainer."""
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.distributed._tools.mem_tracker import MemTracker

    with FakeTensorMode():
        model, tracker = llama("8B"), MemTracker()
        tracker.track_external(model)
        with tracker:
            return in_a_loop(model, "cpu", steps=2, after_step=tracker.reset_mod_stats)


def llama_70b() -> list[float]:
    wrapping = {"version": 2, "transformer_layer_cls_to_wrap": ["LlamaDecoderLayer"]}
    return with_trainer("70B", bf16=True, fsdp=True, fsdp_config=wrapping)


class ParallelExperts(nn.Module):
    """This rank's share of a layer's experts. Tokens travel to them and back, all to all."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.count = config.num_experts
        local, width = self.count // dist.get_world_size(), config.moe_intermediate_size
        self.up = nn.Parameter(torch.empty(local, config.hidden_size, 2 * width))
        self.down = nn.Parameter(torch.empty(local, width, config.hidden_size))

    def forward(self, hidden: Any, chosen: Any, weights: Any) -> Any:
        from torch.distributed.nn.functional import all_to_all_single

        ranks, order = dist.get_world_size(), chosen.flatten().argsort()
        sent = torch.bincount(chosen.flatten(), minlength=self.count)
        received = torch.empty_like(sent)
        dist.all_to_all_single(received, sent)
        outgoing, incoming = (each.view(ranks, -1).sum(1).tolist() for each in (sent, received))
        sources = order // chosen.size(1)
        tokens = hidden.new_empty(sum(incoming), hidden.size(1))
        tokens = all_to_all_single(tokens, hidden[sources], incoming, outgoing)

        experts = torch.arange(len(self.up), device=hidden.device).repeat(ranks)
        by_expert = experts.repeat_interleave(received, output_size=len(tokens)).argsort()
        shares = tokens[by_expert].split(received.view(ranks, -1).sum(0).tolist())
        results = []
        for share, up, down in zip(shares, self.up, self.down, strict=True):
            gate, value = (share @ up).chunk(2, dim=-1)
            results.append((nn.functional.silu(gate) * value) @ down)

        back = hidden.new_empty(len(order), hidden.size(1))
        back = all_to_all_single(back, torch.cat(results)[by_expert.argsort()], outgoing, incoming)
        weighted = back * weights.flatten()[order, None].to(back.dtype)
        return torch.zeros_like(hidden).index_add_(0, sources, weighted)


def qwen3_235b() -> list[float]:
    """The experts are spread over all ranks, and FSDP2 shards the rest."""
    from torch.distributed.fsdp import fully_shard

    dist.init_process_group("hccl")
    config = transformers.Qwen3MoeConfig(
        vocab_size=151936,
        hidden_size=4096,
        num_hidden_layers=94,
        num_attention_heads=64,
        num_key_value_heads=4,
        head_dim=128,
        num_experts=128,
        num_experts_per_tok=8,
        moe_intermediate_size=1536,
        norm_topk_prob=True,
        use_cache=False,
    )
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        for layer in model.model.layers:
            layer.mlp.experts = ParallelExperts(config).bfloat16()
    experts = {each for layer in model.model.layers for each in layer.mlp.experts.parameters()}
    for module in (*model.model.layers, model):
        fully_shard(module, ignored_params=experts)
    model.to_empty(device="npu")
    with torch.no_grad():
        for tensor in (*model.parameters(), *model.buffers()):
            tensor.fill_(0.01)
    return in_a_loop(model, "npu")


if __name__ == "__main__":
    times = [end - start for start, end in itertools.pairwise(globals()[sys.argv[1]]())]
    on_card = torch.npu.max_memory_reserved() if hasattr(torch, "npu") else None
    figures = {"seconds": statistics.median(times), "resident": peak_memory(), "reserved": on_card}
    print(json.dumps(figures))
