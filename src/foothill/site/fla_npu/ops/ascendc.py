"""What vllm-ascend imports without a fallback. It probes for other names, which stay absent."""

from foothill._base.stand_ins import not_implemented

causal_conv1d_fn = not_implemented(f"{__name__}.causal_conv1d_fn")
causal_conv1d_update = not_implemented(f"{__name__}.causal_conv1d_update")
chunk_kda_fwd = not_implemented(f"{__name__}.chunk_kda_fwd")
recurrent_gated_delta_rule = not_implemented(f"{__name__}.recurrent_gated_delta_rule")
recurrent_kda = not_implemented(f"{__name__}.recurrent_kda")
