"""The model and the data that every library trains, and plain PyTorch's losses for them."""

import json
from pathlib import Path

import tokenizers
import torch
import transformers

STEPS = 3
RATE = 3e-3
ADAM = {"betas": (0.9, 0.95), "eps": 1e-8, "weight_decay": 0.0}
SIZES = {"vocab_size": 320, "hidden_size": 64, "intermediate_size": 128}
QUESTIONS = [f"What is {n} and {n + 1}?" for n in range(12)]
ANSWERS = [f"It is {2 * n + 1}." for n in range(12)]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def save(folder, family="llama"):
    """Writes a random Llama, with a tokenizer that has a token for each byte."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    bytewise = tokenizers.Tokenizer(
        tokenizers.models.BPE({c: i for i, c in enumerate(alphabet)}, [])
    )
    bytewise.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    bytewise.decoder = tokenizers.decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=bytewise,
        bos_token="<|im_start|>",
        eos_token="<|im_end|>",
        pad_token="<|endoftext|>",
        chat_template=CHATML,
    )
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    ids = {f"{n}_token_id": getattr(tokenizer, f"{n}_token_id") for n in ("bos", "eos", "pad")}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 4, "head_dim": 16}
    config = transformers.AutoConfig.for_model(
        family, **SIZES, **ids, **heads, num_hidden_layers=2, initializer_range=0.1
    )
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)


def load(folder, **options):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, **options).train()


def batch():
    """Four rows of tokens, which data-parallel ranks share out."""
    return torch.randint(256, (4, 32), generator=torch.Generator().manual_seed(1))


def conversations():
    return [
        [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
        for question, answer in zip(QUESTIONS, ANSWERS, strict=True)
    ]


def plain_losses(folder, ids, labels=None, clip=None):
    """The losses of a loop on the CPU, in float32, with the same batch in each step."""
    model = load(folder)
    optimizer = torch.optim.AdamW(model.parameters(), RATE, **ADAM)
    losses = []
    for _ in range(STEPS):
        loss = model(ids, labels=ids if labels is None else labels).loss
        loss.backward()
        if clip:
            torch.nn.utils.clip_grad_norm_(model.parameters(), clip)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def write_losses(losses):
    Path("losses.json").write_text(json.dumps(losses))
