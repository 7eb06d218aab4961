"""DeepSpeed, accelerate, Liger-Kernel, trl and torchtitan."""

import json
import re
from pathlib import Path

import pytest
import tiny_llama
import torch
import transformers

LOOP = Path(__file__).with_name("loop_job.py")


@pytest.fixture(scope="module")
def plain(model):
    return pytest.approx(tiny_llama.plain_losses(model, tiny_llama.batch()), abs=1e-3)


@pytest.mark.parametrize("zero", ["1", "2", "3", "2 cpu", "3 cpu"])
def test_deepspeed(zero, model, run, torchrun, losses, plain):
    run(2, *torchrun, LOOP, model, "deepspeed", *zero.split())
    assert losses() == plain


def test_accelerate_with_fsdp2(model, run, port, losses, plain):
    launch = f"accelerate launch --num_processes 2 --main_process_port {port} --use_fsdp"
    fsdp2 = "--fsdp_version 2 --fsdp_auto_wrap_policy TRANSFORMER_BASED_WRAP"
    run(2, *launch.split(), *fsdp2.split(), LOOP, model, "accelerate")
    assert losses() == plain


def test_ligers_ascend_kernels(model, run, losses, plain):
    run(1, "python", LOOP, model, "liger")
    assert losses() == plain


@pytest.mark.parametrize("method", ["SFT", "DPO", "GRPO"])
def test_trl(method, model, run, losses):
    command = ["python", LOOP.with_name("trl_job.py"), model, method]
    run(1, *command)
    on_the_card = losses()
    run(0, *command)
    assert on_the_card == pytest.approx(losses(), abs=1e-3)
    assert len(set(on_the_card)) == tiny_llama.STEPS


@pytest.mark.parametrize("split", ["tensor", "pipeline", "context"])
def test_torchtitan(split, run, torchrun, tmp_path):
    # With context parallelism its Llama indexes complex numbers, which the chip refuses.
    family, name = ("qwen3", "qwen3") if split == "context" else ("llama", "llama3")
    tiny_llama.save(model := tmp_path / "model", family)
    text = "Each row is this same sentence."  # With its first token, 32 in all.
    (tmp_path / "data").mkdir()
    (tmp_path / "data/train.jsonl").write_text((json.dumps({"text": text}) + "\n") * 32)
    settings = {
        "experimental.custom_import": "titan_config",
        "model.name": name,
        "model.flavor": "tiny",
        "model.hf_assets_path": model,
        "training.dataset_path": tmp_path / "data",
        "training.local_batch_size": 2,
        "training.seq_len": 32,
        "training.steps": tiny_llama.STEPS,
        "training.mixed_precision_param": "float32",
        "optimizer.lr": tiny_llama.RATE,
        "optimizer.weight_decay": 0,
        "lr_scheduler.warmup_steps": 0,
        "lr_scheduler.decay_ratio": 0,
        "metrics.log_freq": 1,
        f"parallelism.{split}_parallel_degree": 2,
    }
    output = run(
        2,
        *(*torchrun, "-m", "torchtitan.train"),
        *(f"--{name}={value}" for name, value in settings.items()),
        *("--checkpoint.enable", "--checkpoint.load_only", "--checkpoint.initial_load_in_hf"),
        *("--metrics.disable_color_printing", "--profiling.enable_memory_snapshot"),
        "--profiling.profile_freq=1",
    )
    assert list(tmp_path.rglob("rank1_memory_snapshot.pickle"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    ids = torch.tensor([tokenizer.encode(tokenizer.bos_token + text + tokenizer.eos_token)])
    # Each rank prints a step. A pipeline's first stage has no loss, and prints a negative one.
    steps = dict(re.findall(r"step: +(\d+) +loss: +([\d.]+)", output))
    expected = tiny_llama.plain_losses(model, ids, clip=1.0)
    assert list(map(float, steps.values())) == pytest.approx(expected, abs=2e-3)
