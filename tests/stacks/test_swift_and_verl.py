"""ms-swift and verl."""

import re

import pandas
import pytest
import tiny_llama
import torch
import transformers


def test_ms_swift(model, compare_with_the_cpu):
    compare_with_the_cpu(
        *("swift", "sft"),
        model=model,
        model_type="llama",
        template="chatml",
        tuner_type="full",
        torch_dtype="float32",
        bf16=False,
        fp16=False,
        dataset="chats.jsonl",
        check_model=False,  # It would ask ModelScope for the latest version.
    )


def test_verls_fsdp_worker(model, run, torchrun, tmp_path):
    """Through its SFT trainer, which starts no Ray. The worker computes in bfloat16."""
    chat = tiny_llama.conversations()[0]
    pandas.DataFrame({"messages": [chat] * 12}).to_parquet(tmp_path / "chats.parquet")
    settings = {
        "model.path": model,
        "data.train_files": "chats.parquet",
        "data.train_batch_size": 4,
        "data.num_workers": 0,
        "optim.lr": tiny_llama.RATE,
        "optim.betas": list(tiny_llama.ADAM["betas"]),
        "optim.weight_decay": 0,
        "trainer.logger": "[console]",
        "trainer.total_training_steps": tiny_llama.STEPS,
    }
    words = [f"{name}={value}" for name, value in settings.items()]
    output = run(2, *torchrun, "-m", "verl.trainer.sft_trainer", *words)

    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    ids = torch.tensor([tokenizer.apply_chat_template(chat)["input_ids"]])
    prompt = tokenizer.apply_chat_template(chat[:1], add_generation_prompt=True)["input_ids"]
    labels = ids.masked_fill(torch.arange(ids.shape[1]) < len(prompt), -100)
    found = [float(loss) for loss in re.findall(r"train/loss:([\d.]+)", output)]
    assert found == pytest.approx(tiny_llama.plain_losses(model, ids, labels, clip=1.0), abs=0.05)
