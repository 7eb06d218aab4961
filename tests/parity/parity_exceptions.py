"""Where npu does not give the CPU's bits, and why."""

# The entry must fail, or its line goes.
FAILING_OPS = {
    "to_sparse": "sparse tensors are refused",
}

_CHUNKED_LOSS = "PyTorch's Python code picks the precision of the accumulator by device"
_LEAST_SQUARES = "the CPU's own result varies in its last bits from call to call"

# Compared within a tolerance.
INEXACT_OPS = {
    "linalg.lstsq": _LEAST_SQUARES,
    "linalg.lstsq.grad_oriented": _LEAST_SQUARES,
    "nn.functional.linear_cross_entropy.chunked": _CHUNKED_LOSS,
    "nn.functional.linear_cross_entropy.chunked_none": _CHUNKED_LOSS,
}

_FUSED_CELL = "PyTorch calls a fused cell on an accelerator, and other kernels on the CPU"

INEXACT_MODULES = {
    "nn.GRU": _FUSED_CELL,
    "nn.LSTM": _FUSED_CELL,
}
