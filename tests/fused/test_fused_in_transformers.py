"""Unchanged transformers, which maps flash attention to npu_fusion_attention on this device."""

import copy

import pytest
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

# Flash attention takes only half precision.
TOLERANCE = {"rtol": 1e-2, "atol": 2e-3}


class AttentionLayouts(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op is torch.ops.npu.npu_fusion_attention.default:
            self.seen.add(args[4])
        return op(*args, **kwargs or {})


@pytest.fixture
def models():
    """A Llama in float32 with plain attention on the CPU, and in float16 with flash attention."""
    config = transformers.LlamaConfig(
        vocab_size=64,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.1,
        pad_token_id=0,
        eos_token_id=None,
    )
    build = transformers.AutoModelForCausalLM.from_config
    flash = build(copy.copy(config), attn_implementation="flash_attention_2", dtype=torch.float16)
    plain = build(config, attn_implementation="eager", dtype=torch.float32)
    plain.load_state_dict(flash.state_dict())
    return plain, flash.npu()


def train_on(model, logits):
    logits.float().square().mean().backward()
    return [logits.float(), *(each.grad.float() for each in model.parameters())]


@pytest.mark.parametrize(
    ("padding", "layout"), [(slice(0), "BSND"), (slice(3), "TND"), (slice(5, None), "TND")]
)
def test_a_padded_batch_trains_as_on_the_cpu(models, padding, layout):
    plain, flash = models
    tokens, real = torch.randint(1, 64, (2, 9)), torch.ones(2, 9, dtype=torch.bool)
    real[1, padding] = False
    expected = train_on(plain, plain(tokens, attention_mask=real).logits[real])
    with AttentionLayouts() as layouts:
        logits = flash(tokens.npu(), attention_mask=real.npu()).logits
    assert layouts.seen == {layout}
    results = train_on(flash, logits[real.npu()])
    torch.testing.assert_close(results, expected, check_device=False, **TOLERANCE)


@pytest.mark.parametrize("with_lengths", [False, True])
def test_packed_sequences_train_as_they_do_apart_on_the_cpu(models, with_lengths):
    plain, flash = models
    sequences = [torch.randint(1, 64, (length,)) for length in (5, 2, 8)]
    expected = train_on(plain, torch.cat([plain(each[None]).logits[0] for each in sequences]))
    collate = transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=with_lengths)
    batch = collate([{"input_ids": each.tolist()} for each in sequences])
    batch = {name: each.npu() if torch.is_tensor(each) else each for name, each in batch.items()}
    with AttentionLayouts() as layouts:
        logits = flash(**batch).logits[0]
    assert layouts.seen == {"TND"}
    torch.testing.assert_close(train_on(flash, logits), expected, check_device=False, **TOLERANCE)


@pytest.mark.parametrize("padding", [0, 2])
def test_generation_with_a_cache_matches_the_cpu(models, padding):
    tokens = torch.randint(1, 64, (2, 6))
    tokens[1, :padding] = 0
    expected, result = (
        model.generate(
            tokens.to(model.device),
            attention_mask=tokens.ne(0).to(model.device),
            max_new_tokens=5,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
        for model in models
    )
    assert result.sequences.tolist() == expected.sequences.tolist()
    torch.testing.assert_close(result.logits, expected.logits, check_device=False, **TOLERANCE)
