import torch
import torch_npu

query, key, value = torch.randn(3, 2, 4, 100, 64, device="npu")
causal = torch.ones(2048, 2048, dtype=torch.bool, device="npu").triu(1)
result, maximum, total, *_ = torch_npu.npu_fusion_attention(
    query, key, value, 4, "BNSD", atten_mask=causal, scale=64**-0.5, sparse_mode=2
)
expected = torch.nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
torch.testing.assert_close(result, expected)

padding = torch.zeros(2, 1, 1, 100, dtype=torch.bool, device="npu")
try:
    torch_npu.npu_fusion_attention(query, key, value, 4, "BNSD", atten_mask=padding)
except RuntimeError as error:
    print(error)  # ... get unsupported atten_mask shape, the shape is [2, 1, 1, 100] ...
torch_npu.npu_fusion_attention(
    query, key, value, 4, "BNSD", atten_mask=padding.expand(-1, -1, 100, -1)
)
