"""Unchanged library code raises no false alarm under the chip's limits, and matches the CPU."""

import copy

import diffusers
import pytest
import torch
import transformers as t
from torch.testing import assert_close

# The chip's gelu is within 5e-4 of the exact one.
TOLERANCE = {"atol": 2e-3, "rtol": 2e-3}
LAYERS = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1}
TEXT = LAYERS | {"vocab_size": 64, "num_attention_heads": 4}
IDS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}


def words():
    mask = torch.ones(2, 6, dtype=torch.long)
    mask[0, :2] = 0
    return {"input_ids": torch.randint(3, 64, (2, 6)), "attention_mask": mask}


def whisper():
    sizes = {"d_model": 32, "num_mel_bins": 8, "max_source_positions": 10, "vocab_size": 64}
    for part in ("encoder", "decoder"):
        sizes |= {f"{part}_layers": 1, f"{part}_attention_heads": 4, f"{part}_ffn_dim": 48}
    config = t.WhisperConfig(**sizes, **IDS, begin_suppress_tokens=None)
    return t.WhisperForConditionalGeneration(config), {"input_features": torch.randn(2, 8, 20)}


def qwen3_moe():
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    config = t.Qwen3MoeConfig(**TEXT, **experts, num_key_value_heads=2, output_router_logits=True)
    return t.Qwen3MoeForCausalLM(config), words()


def t5():
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1, "num_heads": 4}
    return t.T5ForConditionalGeneration(t.T5Config(**sizes, **IDS, vocab_size=64)), words()


def vit():
    config = t.ViTConfig(**LAYERS, num_attention_heads=4, image_size=16, patch_size=8)
    return t.ViTForImageClassification(config), {"pixel_values": torch.randn(2, 3, 16, 16)}


MODELS = {
    "llama": lambda: (t.LlamaForCausalLM(t.LlamaConfig(**TEXT, num_key_value_heads=2)), words()),
    "qwen3_moe": qwen3_moe,
    "bert": lambda: (t.BertForMaskedLM(t.BertConfig(**TEXT)), words()),
    "t5": t5,
    "vit": vit,
    "whisper": whisper,
}


def train_and_generate(model, inputs, labels):
    inputs = {name: value.to(model.device) for name, value in inputs.items()}
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loss = model(**inputs, labels=labels.to(model.device)).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    results = {"loss": loss, **model.state_dict()}
    if model.can_generate():
        model.config.output_router_logits = False
        results["tokens"] = model.generate(**inputs, max_new_tokens=4, do_sample=False)
    return results


@pytest.mark.filterwarnings("error::foothill.LimitWarning")
@pytest.mark.parametrize("name", MODELS)
def test_a_training_step_and_generation(name):
    torch.manual_seed(0)
    model, inputs = MODELS[name]()
    labels = torch.tensor([0, 1]) if name == "vit" else torch.randint(3, 64, (2, 6))
    on_npu = copy.deepcopy(model.eval()).npu()
    results = train_and_generate(on_npu, inputs, labels)
    assert_close(
        results, train_and_generate(model, inputs, labels), check_device=False, **TOLERANCE
    )

    # With dropout, in half precision, and sampling, which have no oracle.
    inputs = {name: value.npu() for name, value in inputs.items()}
    with torch.autocast("npu", torch.bfloat16):
        loss = on_npu.train()(**inputs, labels=labels.npu()).loss
    loss.backward()
    torch.optim.AdamW(on_npu.parameters()).step()
    assert loss.isfinite()
    if on_npu.can_generate():
        assert (
            len(on_npu.eval().generate(**inputs, max_new_tokens=2, do_sample=True, top_p=0.9)) == 2
        )


def test_a_diffusers_pipeline(monkeypatch):
    torch.manual_seed(0)
    blocks = {"block_out_channels": (8, 16), "norm_num_groups": 4, "layers_per_block": 1}
    unet = diffusers.UNet2DConditionModel(
        **blocks,
        sample_size=8,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        cross_attention_dim=16,
        attention_head_dim=2,
    )
    vae = diffusers.AutoencoderKL(
        **blocks,
        down_block_types=("DownEncoderBlock2D",) * 2,
        up_block_types=("UpDecoderBlock2D",) * 2,
    )
    scheduler = diffusers.EulerDiscreteScheduler(steps_offset=1)
    pipeline = diffusers.StableDiffusionPipeline(
        vae, None, None, unet, scheduler, None, None, requires_safety_checker=False
    )
    prompt = torch.randn(1, 4, 16)

    def picture(device):
        return pipeline.to(device)(
            prompt_embeds=prompt.to(device),
            negative_prompt_embeds=-prompt.to(device),
            num_inference_steps=3,
            generator=torch.Generator().manual_seed(0),
            output_type="pt",
        ).images

    assert diffusers.utils.is_torch_npu_available()
    on_card = picture("npu")
    # diffusers calls npu_geglu on any device once it has found torch_npu.
    monkeypatch.setattr("diffusers.models.activations.is_torch_npu_available", lambda: False)
    assert_close(on_card.cpu(), picture("cpu"), atol=1e-2, rtol=0)
