"""Every entry of PyTorch's ModuleInfo database, in training and in eval, against the CPU."""

import copy
import itertools
from typing import Any

import pytest
import torch
from torch.nn.utils.rnn import PackedSequence
from torch.testing._internal.common_modules import module_db

from foothill.suite.bundled.inexact import comparison
from foothill.suite.bundled.parity import (
    DEVICE,
    SETTINGS,
    assert_same,
    drew_random_numbers,
    gradients,
    moved,
    seed,
)

QUICK_SAMPLES = 4


def step(module: Any, arguments: Any, keywords: Any) -> Any:
    """The output, gradients and buffers after one forward and backward."""
    output = module(*arguments, **keywords)
    if isinstance(output, tuple) and isinstance(output[0], PackedSequence):
        output = (output[0].data, *output[1:])
    grads = gradients(output, (arguments, keywords, list(module.parameters())))
    return output, grads, list(module.buffers())


def inputs_on(device: str, forward_input: Any) -> Any:
    """A sample's arguments and keywords, moved to `device`."""
    arguments = forward_input.args
    if arguments and isinstance(arguments[0], PackedSequence):  # Its batch sizes stay on the host.
        data, rest, keywords = moved(
            (arguments[0].data, arguments[1:], forward_input.kwargs), device
        )
        return (PackedSequence(data, arguments[0].batch_sizes), *rest), keywords
    return moved((arguments, forward_input.kwargs), device)


@pytest.mark.parametrize("info", module_db, ids=lambda info: info.name)
def test_matches_the_cpu(info: Any) -> None:
    dtypes = sorted(info.supported_dtypes("cpu"), key=str) if SETTINGS.slow else [torch.float32]
    limit = None if SETTINGS.slow else QUICK_SAMPLES
    compared = 0
    torch.manual_seed(0)
    for dtype, training in itertools.product(dtypes, (True, False)):
        samples = info.module_inputs_func(
            info, device="cpu", dtype=dtype, requires_grad=True, training=training
        )
        for sample in samples[:limit]:
            if sample.forward_input is None:
                continue
            made_with = sample.constructor_input
            module = info.module_cls(*made_with.args, **made_with.kwargs).to(dtype).train(training)
            on_device = copy.deepcopy(module).to(DEVICE)
            torch.default_generator.manual_seed(0)
            expected = step(module, *inputs_on("cpu", sample.forward_input))
            seed()
            actual = step(on_device, *inputs_on(DEVICE, sample.forward_input))
            values = comparison(info.name, dtype)
            assert_same(actual, expected, None if drew_random_numbers() else values)
            compared += 1
    assert compared > 0
