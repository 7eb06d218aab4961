"""CPU kernels for vllm-ascend's LoRA ops, whose own library needs a card. Importing adds them.

The schemas and the checks are those of csrc/torch_binding.cpp in vllm-ascend 0.35. Weights are
[adapters, out, in] or [adapters, 1, out, in]. A row whose adapter is negative is left as it is.
"""

import torch

import foothill

library = torch.library.Library("_C_ascend", "FRAGMENT")


class WorkerExtension:
    """Give vLLM this as `worker_extension_cls`, and each of its workers imports this module."""


def emulated(arguments):
    """Defines the op of the function's name, with the function as its kernel on the card."""

    def register(kernel):
        library.define(f"{kernel.__name__}({arguments}) -> ()")
        library.impl(kernel.__name__, kernel, "CPU")
        foothill.emulate(f"_C_ascend::{kernel.__name__}")
        return kernel

    return register


def check(condition, message):
    if not condition:
        raise RuntimeError(message)


def products(x, weight, indices, y):
    """For each adapter in use: its rows of `x`, and their product with its matrix, in float32."""
    check(x.dim() == y.dim() == 2, "x and y should be [batch_size, hidden]")
    check(len(x) == len(y) == len(indices), "the first dimension of x, y, indices should be same")
    matrices = weight.flatten(0, -3)
    for adapter in indices[indices >= 0].unique().tolist():
        rows = indices == adapter
        yield rows, x[rows].float() @ matrices[adapter].float().T


def per_token(lora_indices, seq_len, tokens):
    """Each token's adapter, from each sequence's. Tokens after the last sequence have none."""
    places = torch.arange(tokens, device=seq_len.device)
    sequence = torch.searchsorted(seq_len.cumsum(0), places, right=True)
    return torch.cat([lora_indices[: len(seq_len)], lora_indices.new_tensor([-1])])[sequence]


@emulated("Tensor x, Tensor weight, Tensor indices, Tensor(a!) y, float scale")
def bgmv_shrink(x, weight, indices, y, scale):
    check(x.dtype in (torch.float16, torch.bfloat16), "only support half and bf16")
    check(x.shape[-1] > y.shape[-1], "hidden in should be greater than hidden out")
    for rows, product in products(x, weight, indices, y):
        y[rows] = (product * scale).to(y.dtype)


@emulated("Tensor x, Tensor weight, Tensor indices, Tensor(a!) y, int slice_offset, int slice_size")
def bgmv_expand(x, weight, indices, y, slice_offset, slice_size):
    check(y.dtype in (torch.float16, torch.bfloat16), "only support half and bf16")
    check(x.shape[-1] <= slice_size, "hidden in should be smaller than hidden out")
    check(slice_offset >= 0, "slice offset should be no smaller than 0")
    columns = y.narrow(-1, slice_offset, slice_size)
    for rows, product in products(x, weight, indices, y):
        columns[rows] = (columns[rows] + product).to(y.dtype)


@emulated("Tensor x, Tensor weight, Tensor lora_indices, Tensor seq_len, Tensor(a!) y, float scale")
def sgmv_shrink(x, weight, lora_indices, seq_len, y, scale):
    bgmv_shrink(x, weight, per_token(lora_indices, seq_len, len(x)), y, scale)


@emulated(
    "Tensor x, Tensor weight, Tensor lora_indices, Tensor seq_len, Tensor(a!) y, "
    "int slice_offset, int slice_size"
)
def sgmv_expand(x, weight, lora_indices, seq_len, y, slice_offset, slice_size):
    bgmv_expand(x, weight, per_token(lora_indices, seq_len, len(x)), y, slice_offset, slice_size)
