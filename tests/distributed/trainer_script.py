"""`trainer_script.py FOLDER` trains a tiny Llama on whatever it finds, and saves it there."""

import os
import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

ROWS = 8


def train(folder):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=32, num_hidden_layers=1, **sizes))
    data = [{"input_ids": row, "labels": row} for row in torch.randint(32, (ROWS, 6))]
    # Each step takes all rows, so the order in which the ranks draw them does not matter.
    arguments = TrainingArguments(
        output_dir=folder,
        max_steps=3,
        per_device_train_batch_size=ROWS // int(os.environ.get("WORLD_SIZE", "1")),
        optim="sgd",
        learning_rate=0.5,
        report_to="none",
        disable_tqdm=True,
    )
    trainer = Trainer(model=model, args=arguments, train_dataset=data)
    trainer.train()
    trainer.evaluate(data)
    trainer.save_model()
    return model


if __name__ == "__main__":
    device = train(sys.argv[1]).device
    distributed = torch.distributed.is_initialized()
    print(f"trained on {device} with {torch.distributed.get_backend() if distributed else None}")
