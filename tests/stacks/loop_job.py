"""A training loop: `loop_job.py MODEL LIBRARY [ARGUMENT ...]`."""

import sys

import tiny_llama
import torch
import torch.distributed as dist


def own_rows():
    return tiny_llama.batch().chunk(dist.get_world_size())[dist.get_rank()].npu()


def mean_over_ranks(loss):
    dist.all_reduce(total := loss.detach().float().clone())
    return total.item() / dist.get_world_size()


def with_deepspeed(model, stage, offload=None):
    import deepspeed

    zero = {"stage": int(stage)} | ({"offload_optimizer": {"device": offload}} if offload else {})
    adam = {"lr": tiny_llama.RATE, **tiny_llama.ADAM}
    engine, *_ = deepspeed.initialize(
        model=model,
        model_parameters=model.parameters(),
        config={
            "train_micro_batch_size_per_gpu": 2,
            "gradient_clipping": 0.0,
            "optimizer": {"type": "AdamW", "params": adam},
            "zero_optimization": zero,
        },
    )
    if offload:
        assert type(engine.basic_optimizer).__name__ == "DeepSpeedCPUAdam"
    for _ in range(tiny_llama.STEPS):
        loss = engine(own_rows(), labels=own_rows()).loss
        engine.backward(loss)
        engine.step()
        yield mean_over_ranks(loss)


def with_accelerate(model):
    import accelerate

    accelerator = accelerate.Accelerator()
    optimizer = torch.optim.AdamW(model.parameters(), tiny_llama.RATE, **tiny_llama.ADAM)
    model, optimizer = accelerator.prepare(model, optimizer)
    assert isinstance(model, torch.distributed.fsdp.FSDPModule)
    for _ in range(tiny_llama.STEPS):
        loss = model(own_rows(), labels=own_rows()).loss
        accelerator.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        yield mean_over_ranks(loss)


def with_liger(model):
    import liger_kernel.ops
    import liger_kernel.transformers

    assert "_ascend" in liger_kernel.ops.LigerRMSNormFunction.__module__
    liger_kernel.transformers.apply_liger_kernel_to_llama(model=model.npu())
    optimizer = torch.optim.AdamW(model.parameters(), tiny_llama.RATE, **tiny_llama.ADAM)
    ids = tiny_llama.batch().npu()
    for _ in range(tiny_llama.STEPS):
        loss = model(ids, labels=ids).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        yield loss.item()


if __name__ == "__main__":
    folder, library, *arguments = sys.argv[1:]
    results = list(globals()[f"with_{library}"](tiny_llama.load(folder), *arguments))
    if not dist.is_initialized() or dist.get_rank() == 0:
        tiny_llama.write_losses(results)
    if dist.is_initialized():
        dist.destroy_process_group()
