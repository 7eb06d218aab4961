"""The models of checkpointing.py, and the ways to checkpoint them."""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import torch.utils.checkpoint
from torch import Tensor, nn

import foothill.checkpoint

Function = Callable[[Tensor], Tensor]
# Takes a matmul and a name for it that is unique in the model.
Mark = Callable[[nn.Module, str], Function]


def unmarked(matmul: nn.Module, name: str) -> Function:
    return matmul


class Layer(nn.Module):
    """RMSNorm, matmul, SiLU."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.RMSNorm(width)
        self.matmul = nn.Linear(width, width, bias=False)

    def function(self, mark: Mark, name: str) -> Function:
        matmul = mark(self.matmul, name)
        return lambda x: F.silu(matmul(self.norm(x)))


class DecoderLayer(nn.Module):
    """Causal attention and a SwiGLU feed-forward network, each behind an RMSNorm."""

    HEAD = 64

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = nn.RMSNorm(width), nn.RMSNorm(width)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.gate_up = nn.Linear(width, 6 * width, bias=False)
        self.down = nn.Linear(3 * width, width, bias=False)

    def function(self, mark: Mark, name: str) -> Function:
        qkv, out, gate_up, down = (
            mark(getattr(self, matmul), f"{name}.{matmul}")
            for matmul in ("qkv", "out", "gate_up", "down")
        )

        def run(x: Tensor) -> Tensor:
            heads = qkv(self.attention_norm(x)).unflatten(-1, (3, -1, self.HEAD))
            query, key, value = heads.permute(2, 0, 3, 1, 4)
            attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
            x = x + out(attended.transpose(1, 2).flatten(2))
            gate, up = gate_up(self.mlp_norm(x)).chunk(2, dim=-1)
            return x + down(F.silu(gate) * up)

        return run


@dataclass(frozen=True)
class Method:
    """How to checkpoint a function, and how to keep a matmul out of the replay."""

    name: str
    checkpoint: Callable[[Function], Function]
    mark: Mark = unmarked

    def apply(self, layers: list[Layer] | list[DecoderLayer], per_checkpoint: int) -> Function:
        functions = [layer.function(self.mark, str(i)) for i, layer in enumerate(layers)]
        groups = [functions[i : i + per_checkpoint] for i in range(0, len(layers), per_checkpoint)]
        return _chain([self.checkpoint(_chain(group)) for group in groups])


def _chain(functions: list[Function]) -> Function:
    def run(x: Tensor) -> Tensor:
        for function in functions:
            x = function(x)
        return x

    return run


def _pytorch(function: Function, **options: Any) -> Function:
    return partial(torch.utils.checkpoint.checkpoint, function, use_reentrant=False, **options)


def _keep_needed_matmuls(context: object, operator: object, *args: Any, **kwargs: Any) -> bool:
    # Only `down` narrows. Leaving it out spares the policy an output that no replay reads.
    return operator is torch.ops.aten.mm.default and args[1].shape[0] <= args[1].shape[1]


def _torch_remat() -> Method:
    import torch_remat

    def mark(matmul: nn.Module, name: str) -> Function:
        region: Function = torch_remat.region(matmul, name, recompute=False)

        def run(x: Tensor) -> Tensor:
            output = region(x)
            # Also for `down`: to drop an output it calls a function that PyTorch 2.13 lacks.
            torch_remat.recompute_needs_tensor(output)
            return output

        return run

    return Method("torch-remat", lambda function: torch_remat.checkpoint()(function), mark)


NONE = Method("no checkpoint", lambda function: function)
PYTORCH = Method("PyTorch, recompute all", _pytorch)
SELECTIVE = Method(
    "PyTorch, selective policy",
    partial(
        _pytorch,
        context_fn=partial(
            torch.utils.checkpoint.create_selective_checkpoint_contexts, _keep_needed_matmuls
        ),
    ),
)
RECOMPUTE_ALL = Method("Foothill, recompute all", foothill.checkpoint.checkpoint_wrapper)
EXCLUDED = Method(
    "Foothill, matmuls excluded",
    foothill.checkpoint.checkpoint_wrapper,
    lambda matmul, name: foothill.checkpoint.checkpoint_exclude_wrapper(matmul),
)
PEERS = [NONE, PYTORCH, SELECTIVE]
if importlib.util.find_spec("torch_remat"):
    PEERS.append(_torch_remat())
METHODS = [*PEERS, RECOMPUTE_ALL, EXCLUDED]
