"""Trains small models, and prints each one's peaks as JSON. It knows nothing of dry runs.

An argument names a model and then its settings, as in `llama+amp+fsdp`.
"""

import contextlib
import gc
import json
import os
import sys

import torch
import torch.distributed as dist
import torch.utils.checkpoint

DEVICE = "npu"
TEXT = {"vocab_size": 2048, "hidden_size": 256, "num_hidden_layers": 2, "num_attention_heads": 4}


def tokens(*shape):
    ids = torch.randint(TEXT["vocab_size"], shape).to(DEVICE)
    return {"input_ids": ids, "labels": ids}


def images(size):
    pixels = torch.randn(4, 3, size, size).to(DEVICE)
    return {"pixel_values": pixels, "labels": torch.randint(2, (4,)).to(DEVICE)}


def llama():
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(**TEXT, intermediate_size=1024, num_key_value_heads=2, use_cache=False)
    model = LlamaForCausalLM(config)
    return model, model.model.layers, tokens(2, 256)


def moe():
    from transformers import Qwen3MoeConfig, Qwen3MoeForCausalLM

    experts = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 256}
    model = Qwen3MoeForCausalLM(Qwen3MoeConfig(**TEXT, **experts, use_cache=False))
    return model, model.model.layers, tokens(4, 256)


def looping_moe():
    model, layers, batch = moe()
    model.set_experts_implementation("eager")
    return model, layers, batch


def bert():
    from transformers import BertConfig, BertForMaskedLM

    model = BertForMaskedLM(BertConfig(**TEXT, intermediate_size=1024))
    batch = tokens(4, 128)
    batch["attention_mask"] = (torch.arange(128) < torch.tensor([[128], [90], [70], [9]])).to(
        DEVICE
    )
    return model, model.bert.encoder.layer, batch


def vit():
    from transformers import ViTConfig, ViTForImageClassification

    sizes = {key: value for key, value in TEXT.items() if key != "vocab_size"}
    return ViTForImageClassification(ViTConfig(**sizes, intermediate_size=1024)), [], images(224)


def resnet():
    from transformers import ResNetConfig, ResNetForImageClassification

    config = ResNetConfig(hidden_sizes=[64, 256], depths=[1, 1], layer_type="basic")
    return ResNetForImageClassification(config), [], images(96)


def unet():
    from diffusers import UNet2DModel

    class Denoiser(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.unet = UNet2DModel(
                block_out_channels=(32, 64),
                layers_per_block=1,
                down_block_types=("DownBlock2D", "AttnDownBlock2D"),
                up_block_types=("AttnUpBlock2D", "UpBlock2D"),
            )

        def forward(self, pixel_values, labels):
            guess = self.unet(pixel_values, labels).sample
            return {"loss": torch.nn.functional.mse_loss(guess, pixel_values)}

    return Denoiser(), [], images(48)


def recompute(layers, checkpoint):
    for layer in layers:

        def forward(hidden, *args, original=layer.forward, **kwargs):
            return checkpoint(lambda x: original(x, *args, **kwargs), hidden)

        layer.forward = forward


def foothill_checkpoint(function, hidden):
    from foothill.checkpoint import checkpoint

    return checkpoint(function, hidden)


def selective_checkpoint(function, hidden):
    def contexts():
        return torch.utils.checkpoint.create_selective_checkpoint_contexts(
            [torch.ops.aten.mm.default]
        )

    return torch.utils.checkpoint.checkpoint(
        function, hidden, use_reentrant=False, context_fn=contexts
    )


CHECKPOINTS = {
    "reentrant": lambda f, x: torch.utils.checkpoint.checkpoint(f, x, use_reentrant=True),
    "checkpoint": lambda f, x: torch.utils.checkpoint.checkpoint(f, x, use_reentrant=False),
    "selective": selective_checkpoint,
    "foothill": foothill_checkpoint,
}


def train(name, *settings):
    torch.manual_seed(0)
    model, layers, batch = globals()[name]()
    model.to(DEVICE).train()
    for kind in CHECKPOINTS.keys() & settings:
        recompute(layers, CHECKPOINTS[kind])
    if "ddp" in settings:
        model = torch.nn.parallel.DistributedDataParallel(model)
    if "fsdp" in settings:
        from torch.distributed.fsdp import fully_shard

        for module in (*layers, model):
            fully_shard(module)
    if "zero3" in settings:
        return train_with_deepspeed(model, batch)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    scaler = torch.GradScaler(DEVICE, init_scale=128.0, enabled="amp" in settings)
    for _ in range(2):
        with torch.autocast(DEVICE) if "amp" in settings else contextlib.nullcontext():
            loss = model(**batch)["loss"]
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        assert loss.isfinite().item()


def train_with_deepspeed(model, batch):
    import deepspeed

    buckets = {"reduce_bucket_size": 1 << 20, "stage3_prefetch_bucket_size": 1 << 19}
    config = {"train_micro_batch_size_per_gpu": 2, "zero_optimization": {"stage": 3, **buckets}}
    optimizer = torch.optim.AdamW(model.parameters())
    engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)
    for _ in range(2):
        engine.backward(engine(**batch)["loss"])
        engine.step()


def main():
    if "RANK" in os.environ:
        torch.npu.set_device(int(os.environ["LOCAL_RANK"]))
        dist.init_process_group("hccl")
    peaks = {}
    for job in sys.argv[1:]:
        gc.collect()
        torch.npu.empty_cache()
        torch.npu.reset_peak_memory_stats()
        gc.disable()  # Its moments differ between any two processes.
        train(*job.split("+"))
        gc.enable()
        peaks[job] = [torch.npu.max_memory_allocated(), torch.npu.max_memory_reserved()]
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps(peaks))
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
