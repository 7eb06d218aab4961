"""The vendor's fused ops."""

from __future__ import annotations

from typing import Any, NoReturn


def npu_fusion_attention(*args: Any, **kwargs: Any) -> NoReturn:
    """Not implemented. The name exists because transformers imports it on seeing a card."""
    raise NotImplementedError(
        "foothill does not implement torch_npu.npu_fusion_attention. Use "
        "scaled_dot_product_attention (in transformers, attn_implementation='sdpa')."
    )
