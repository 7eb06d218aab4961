"""What a row of the table of cases is."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

FLOATS = (torch.float32, torch.float16, torch.bfloat16)
HALVES = FLOATS[1:]
# What `get_hccl_comm_name` gives for the group of one rank that conftest.py starts.
HCOM = "group_name_0"


@dataclass
class Case:
    # Calls the op. If that writes its arguments, this returns them.
    op: Callable
    # The same results from CPU tensors in float64.
    formula: Callable
    # Makes the tensor arguments for a number of tokens. Those in float64 take the dtype under test.
    arguments: Callable
    # The places of the results that have gradients.
    differentiable: tuple = (0,)
    dtypes: tuple = FLOATS
    # The dtype of the first result, if that is a float and not the dtype under test.
    result_dtype: torch.dtype | None = None
    # How far an integer result may be from the formula's. Next to a tie, float32 can round the
    # other way than float64.
    slack: int = 0
    # False if a card refuses arguments that are not contiguous.
    takes_strides: bool = True
    # A card's words, if it refuses the call or its backward when there are no tokens.
    refusal_of_no_tokens: str | None = None

    def on_device(self, tokens=6, dtype=None, requires_grad=False):
        requires_grad = requires_grad and bool(self.differentiable)
        return [
            tensor.to(dtype or self.dtypes[0]).npu().requires_grad_(requires_grad)
            if tensor.dtype == torch.float64
            else tensor.npu()
            for tensor in self.arguments(tokens)
        ]


def without_gradients(op, formula, arguments, dtypes=HALVES, **fields):
    return Case(op, formula, arguments, (), dtypes, **fields)


def scales(*shape):
    """Positive float32, which keeps its dtype in every test."""
    return torch.rand(shape) / 16 + 1 / 64


def int8(*shape):
    return torch.randint(-128, 128, shape, dtype=torch.int8)


def int32(values):
    return torch.tensor(values, dtype=torch.int32)


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64)
