"""Random models of two layers, with the head sizes of the real ones, and variants of them."""

import copy
import json

import peft
import safetensors.torch
import torch
import transformers

# With these large weights, a wrong layer changes the greedy token, and not only its logit.
_SHARED = {
    "vocab_size": 384,
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 512,
    "initializer_range": 0.1,
    "bos_token_id": 0,
    "eos_token_id": 1,
}
_GROUPED = {"num_key_value_heads": 2, "head_dim": 128}
_EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 64, "norm_topk_prob": True}

CONFIGS = {
    "qwen3": transformers.Qwen3Config(**_SHARED, **_GROUPED),
    "qwen3-moe": transformers.Qwen3MoeConfig(**_SHARED, **_GROUPED, **_EXPERTS, num_experts=8),
    "deepseek-v3": transformers.DeepseekV3Config(
        **_SHARED,
        **_EXPERTS,
        num_key_value_heads=4,
        q_lora_rank=64,
        first_k_dense_replace=1,
        n_routed_experts=8,
        n_group=2,
        topk_group=1,
        # transformers always routes like this, but vLLM has to be told.
        topk_method="noaux_tc",
        scoring_func="sigmoid",
    ),
}


def make(name):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(copy.deepcopy(CONFIGS[name]))
    for parameter_name, parameter in model.named_parameters():
        if "norm" in parameter_name:  # They start as ones, which would hide a dropped weight.
            torch.nn.init.uniform_(parameter, 0.5, 1.5)
    return model.bfloat16().half()  # So that both dtypes hold the same weights.


def reference(model):
    """The model in float32 on the CPU."""
    return transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)


def save_adapter(model, folder, seed):
    """Writes a LoRA adapter, and returns the model with it."""
    torch.manual_seed(seed)
    config = peft.LoraConfig(
        r=8,
        lora_alpha=32,
        target_modules=["q_proj", "v_proj", "down_proj"],
        init_lora_weights=False,
    )
    adapted = peft.get_peft_model(reference(model), config).eval()
    adapted.save_pretrained(folder)
    return adapted


class _Int8Linear(torch.nn.Module):
    """Weights in int8 for each output channel, and activations in int8 for each token."""

    def __init__(self, linear):
        super().__init__()
        self.scale = (linear.weight.detach().abs().amax(1, keepdim=True) / 127).bfloat16()
        self.codes = (linear.weight.detach() / self.scale).round().clamp(-127, 127)

    def forward(self, x):
        step = x.abs().amax(-1, keepdim=True) / 127
        product = (x / step).round().double() @ self.codes.double().T
        return product.float() * step * self.scale.T


def save_w8a8(model, folder):
    """Writes the model for compressed-tensors, and returns one with the same arithmetic."""
    quantised = reference(model)
    tensors = safetensors.torch.load_file(model / "model.safetensors")
    for name, linear in list(quantised.named_modules()):
        if name.endswith("_proj"):
            layer = _Int8Linear(linear)
            quantised.set_submodule(name, layer)
            tensors[f"{name}.weight"] = layer.codes.to(torch.int8)
            tensors[f"{name}.weight_scale"] = layer.scale
    int8 = {"type": "int", "num_bits": 8, "symmetric": True}
    scheme = {
        "targets": ["Linear"],
        "weights": int8 | {"strategy": "channel", "dynamic": False},
        "input_activations": int8 | {"strategy": "token", "dynamic": True},
    }
    config = json.loads((model / "config.json").read_text())
    config["quantization_config"] = {
        "quant_method": "compressed-tensors",
        "format": "int-quantized",
        "quantization_status": "compressed",
        "config_groups": {"group_0": scheme},
        "ignore": ["lm_head"],
    }
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    return quantised
