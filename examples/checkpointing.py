"""Train a small Llama whose layers are checkpointed, except for their matmuls.

Run `python examples/checkpointing.py` for the CPU, and put `foothill run --` before it for npu.
"""

import copy
from collections import Counter

import torch
from transformers import LlamaConfig, LlamaForCausalLM

from foothill.checkpoint import checkpoint, checkpoint_exclude_wrapper


def checkpoint_all_but_matmuls(model: LlamaForCausalLM) -> None:
    for layer in model.model.layers:
        for name, module in list(layer.named_modules()):
            if isinstance(module, torch.nn.Linear):
                layer.set_submodule(name, checkpoint_exclude_wrapper(module))
    # The public switch of transformers takes no function. This is the method that it calls.
    model._set_gradient_checkpointing(enable=True, gradient_checkpointing_func=checkpoint)


def train(title: str, model: LlamaForCausalLM, tokens: torch.Tensor) -> None:
    runs: Counter[str] = Counter()
    layer = model.model.layers[0]
    layer.input_layernorm.register_forward_hook(lambda *_: runs.update(["norm"]))
    matmul = dict(layer.named_modules())["mlp.up_proj"]
    matmul.register_forward_hook(lambda *_: runs.update(["matmul"]))

    torch.manual_seed(1)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    for _ in range(3):
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    print(
        f"{title}: loss {loss.item():.6f} after 3 steps, in which "
        f"a norm ran {runs['norm']} times and a matmul {runs['matmul']} times"
    )


def main() -> None:
    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    config = LlamaConfig(
        vocab_size=256,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        attention_dropout=0.1,
        use_cache=False,
    )
    torch.manual_seed(0)
    tokens = torch.randint(config.vocab_size, (4, 32)).to(device)
    plain = LlamaForCausalLM(config).to(device).train()
    checkpointed = copy.deepcopy(plain)
    checkpoint_all_but_matmuls(checkpointed)

    train("plain", plain, tokens)
    train("checkpointed", checkpointed, tokens)
    torch.testing.assert_close(checkpointed.state_dict(), plain.state_dict(), rtol=0, atol=0)
    print(f"The weights are bit-identical on {device}.")


if __name__ == "__main__":
    main()
