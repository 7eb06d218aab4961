"""`trl_job.py MODEL SFT|DPO|GRPO`, on a card if there is one."""

import json
import sys
from pathlib import Path

import datasets
import tiny_llama
import trl
from transformers import is_torch_npu_available

SAMPLES = Path("samples.json")
samples = json.loads(SAMPLES.read_text()) if SAMPLES.exists() else []


def reward(completion_ids, **_):
    if is_torch_npu_available():
        samples.append(completion_ids)
        SAMPLES.write_text(json.dumps(samples))
    return [sum(ids) / 100 for ids in completion_ids]


def replay(prompts, trainer):
    """A card draws other random numbers than the CPU, so the CPU learns from the card's samples."""
    encoded = trainer.processing_class.apply_chat_template(prompts, add_generation_prompt=True)
    return {"prompt_ids": encoded["input_ids"], "completion_ids": samples.pop(0), "logprobs": None}


folder, method = sys.argv[1:]
chats = tiny_llama.conversations()
refusal = [{"role": "assistant", "content": "No idea."}]
rows, settings, arguments = {
    "SFT": ([{"messages": chat} for chat in chats], {}, {}),
    "DPO": ([{"prompt": c[:1], "chosen": c[1:], "rejected": refusal} for c in chats], {}, {}),
    "GRPO": (
        [{"prompt": chat[:1]} for chat in chats],
        {"num_generations": 4, "max_completion_length": 8, "beta": 0.5},
        {"reward_funcs": reward, "rollout_func": None if is_torch_npu_available() else replay},
    ),
}[method]
config = getattr(trl, f"{method}Config")(
    "output",
    max_steps=tiny_llama.STEPS,
    learning_rate=tiny_llama.RATE,
    per_device_train_batch_size=4,
    bf16=False,
    logging_steps=1,
    report_to="none",
    save_strategy="no",
    use_cpu=not is_torch_npu_available(),
    **settings,
)
trainer = getattr(trl, f"{method}Trainer")(
    model=folder, args=config, train_dataset=datasets.Dataset.from_list(rows), **arguments
)
trainer.train()
tiny_llama.write_losses([step["loss"] for step in trainer.state.log_history if "loss" in step])
