"""Two steps of training Llama-3.2-3B on 16,384 tokens, whose activations do not fit a 910B.

    foothill run --dry --limits warn --report sizing.html -- python examples/sizing.py
    foothill run --dry -- python examples/sizing.py --checkpoint

Run it dry: computed on a CPU, it would take hours and some 100 GiB.
"""

import argparse

import torch
from transformers import AutoModelForCausalLM, LlamaConfig

from foothill.checkpoint import checkpoint_wrapper

LLAMA_3B = LlamaConfig(
    vocab_size=128256,
    hidden_size=3072,
    intermediate_size=8192,
    num_hidden_layers=28,
    num_attention_heads=24,
    num_key_value_heads=8,
    tie_word_embeddings=True,
    use_cache=False,
)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train Llama-3.2-3B for two steps.")
    parser.add_argument("--checkpoint", action="store_true", help="recompute each layer")
    arguments = parser.parse_args()

    model = AutoModelForCausalLM.from_config(LLAMA_3B, dtype=torch.bfloat16).to("npu").train()
    if arguments.checkpoint:
        for index, layer in enumerate(model.model.layers):
            model.model.layers[index] = checkpoint_wrapper(layer)
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        tokens = torch.randint(LLAMA_3B.vocab_size, (4, 4096)).to("npu")
        model(input_ids=tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()


if __name__ == "__main__":
    main()
