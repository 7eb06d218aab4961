"""Where the emulator does not give the CPU's bits, and why. No real device is held to them."""

import torch

from foothill.suite.bundled.parity import DEVICE, SETTINGS

_LEAST_SQUARES = "the CPU's own result varies in its last bits from call to call"
_RECURRENT = "PyTorch runs a layer cell by cell on an accelerator, and in bulk on the CPU"
_CHUNKED_LOSS = "PyTorch's Python code accumulates half precision in float32 on the CPU alone"

# Compared within PyTorch's tolerance for the dtype.
INEXACT = {
    "linalg.lstsq": _LEAST_SQUARES,
    "linalg.lstsq.grad_oriented": _LEAST_SQUARES,
    "nn.GRU": _RECURRENT,
    "nn.LSTM": _RECURRENT,
    "nn.RNN": _RECURRENT,
}

# Bit for bit in float32 and float64, and otherwise within a few roundings of half precision.
INEXACT_IN_HALF = {
    "nn.LinearCrossEntropyLoss": _CHUNKED_LOSS,
    "nn.functional.linear_cross_entropy.chunked": _CHUNKED_LOSS,
    "nn.functional.linear_cross_entropy.chunked_none": _CHUNKED_LOSS,
}


def comparison(name: str, dtype: torch.dtype) -> str | dict[str, float]:
    """How closely an entry must match the CPU, as the `values` argument of `assert_same`."""
    if name in INEXACT_IN_HALF and dtype in (torch.float16, torch.bfloat16):
        return {"rtol": 16 * torch.finfo(dtype).eps, "atol": 16 * torch.finfo(dtype).eps}
    exact = SETTINGS.emulated or DEVICE == "cpu"
    return "bits" if exact and name not in INEXACT else "close"
