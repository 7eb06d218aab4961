"""Unchanged scripts and libraries on the device."""

import sys
from pathlib import Path

import pytest
import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

EXAMPLES = Path(__file__).parents[1] / "examples"
RUN = [sys.executable, "-m", "foothill", "run", "--", sys.executable]


def test_trainer_and_lora_find_the_device(command, tmp_path):
    bytes_only = ByteLevelBPETokenizer()
    bytes_only.train_from_iterator([""], special_tokens=["<end>"], show_progress=False)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=bytes_only._tokenizer, eos_token="<end>"
    )
    config = transformers.GPT2Config(
        vocab_size=len(tokenizer), n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
    )
    tokenizer.save_pretrained(tmp_path)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path)

    output = command(*RUN, EXAMPLES / "finetune.py", "--model", tmp_path, "--steps", "3").stdout
    assert "device: npu:0" in output
    assert "sample: A class definition" in output


@pytest.mark.parametrize("family", ["Llama", "Qwen3Moe"])
def test_a_language_model_trains_and_generates_with_the_cpus_bits(family):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "vocab_size": 64, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 1}
    if family == "Qwen3Moe":
        sizes |= {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}

    def run(device):
        torch.manual_seed(0)
        config = getattr(transformers, f"{family}Config")(**sizes)
        model = transformers.AutoModelForCausalLM.from_config(config).to(device)
        optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
        tokens = torch.randint(64, (2, 8)).to(device)
        losses = []
        for _ in range(3):
            loss = model(tokens, labels=tokens).loss
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        return losses, model.generate(tokens, max_new_tokens=8, do_sample=False).tolist()

    assert run("npu") == run("cpu")
