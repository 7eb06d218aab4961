"""Parts that the checkpoint tests share."""

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from foothill.checkpoint import checkpoint, checkpoint_exclude_wrapper


def leaf(*shape, device="cpu"):
    return torch.randn(*shape).to(device).requires_grad_()


def watch(tensor):
    """A reference whose `expired()` says whether the tensor's memory has been freed."""
    return StorageWeakRef(tensor.untyped_storage())


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


class Counted:
    """A callable that counts its calls."""

    def __init__(self, function):
        self.function = function
        self.calls = 0

    def __call__(self, *args, **kwargs):
        self.calls += 1
        return self.function(*args, **kwargs)


def no_exclusion(function, save_output=True):
    return function


def assert_matches_plain(make_block, inputs, parameters=(), **options):
    """Compare `make_block(exclude)` under a checkpoint with the same block without either."""
    results = []
    for run in (
        make_block(no_exclusion),
        lambda *args: checkpoint(make_block(checkpoint_exclude_wrapper), *args, **options),
    ):
        torch.manual_seed(1)
        output = run(*inputs)
        results.append((output, torch.autograd.grad(output.sum(), [*inputs, *parameters])))
    assert_identical(results[1], results[0])
