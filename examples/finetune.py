"""Fine-tunes distilgpt2 with Trainer and LoRA, then generates.

Nothing here names a device: transformers, accelerate and peft find the NPU by themselves.
"""

from __future__ import annotations

import argparse
import tempfile
from pydoc_data.topics import topics

from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

CONTEXT = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a hub name or a folder")
    parser.add_argument("--steps", type=int, default=30)
    arguments = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    lora = LoraConfig(task_type="CAUSAL_LM", r=8, lora_dropout=0.05, fan_in_fan_out=True)
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(arguments.model), lora)

    # Python's own language reference, which comes with the interpreter.
    tokens = tokenizer(" ".join(" ".join(topics.values()).split()), verbose=False).input_ids
    windows = [tokens[end - CONTEXT : end] for end in range(CONTEXT, len(tokens), CONTEXT)]

    with tempfile.TemporaryDirectory() as folder:
        settings = TrainingArguments(
            output_dir=folder,
            max_steps=arguments.steps,
            per_device_train_batch_size=4,
            learning_rate=2e-3,
            logging_steps=10,
            report_to="none",
        )
        data = [{"input_ids": window, "labels": window} for window in windows]
        result = Trainer(model=model, args=settings, train_dataset=data).train()

    prompt = tokenizer("A class definition", return_tensors="pt").to(model.device)
    generated = model.eval().generate(
        **prompt, max_new_tokens=30, do_sample=True, pad_token_id=tokenizer.eos_token_id
    )
    print(f"device: {model.device}")
    print(f"loss: {result.training_loss:.3f}")
    print(f"sample: {tokenizer.decode(generated[0])}")


if __name__ == "__main__":
    main()
