"""Adds the tiny models to torchtitan's sizes. `--experimental.custom_import` imports this."""

import tiny_llama
from torchtitan.models import llama3, qwen3
from torchtitan.models.llama3.model.args import RoPEScalingArgs

vocabulary, width, hidden = tiny_llama.SIZES.values()
sizes = {"dim": width, "vocab_size": vocabulary, "n_layers": 2, "n_heads": 4, "rope_theta": 10000}
qwen3.qwen3_args["tiny"] = qwen3.Qwen3ModelArgs(
    **sizes, n_kv_heads=4, head_dim=16, hidden_dim=hidden
)
llama3.llama3_args["tiny"] = llama3.TransformerModelArgs(
    **sizes,
    ffn_dim_multiplier=0.5,
    multiple_of=hidden,
    norm_eps=1e-6,
    rope_scaling_args=RoPEScalingArgs(scaling_factor=1.0),
)
