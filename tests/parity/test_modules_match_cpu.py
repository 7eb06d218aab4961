"""Every entry of PyTorch's ModuleInfo database, in training and in eval, against the CPU."""

import copy
import itertools

import pytest
import torch
from parity import assert_same, drew_random_numbers, gradients, moved
from parity_exceptions import comparison
from torch.nn.utils.rnn import PackedSequence
from torch.testing._internal.common_modules import module_db

pytestmark = pytest.mark.filterwarnings("ignore")

QUICK_SAMPLES = 4


def step(module, arguments, keywords):
    output = module(*arguments, **keywords)
    if isinstance(output, tuple) and isinstance(output[0], PackedSequence):
        output = (output[0].data, *output[1:])
    grads = gradients(output, (arguments, keywords, list(module.parameters())))
    return output, grads, list(module.buffers())


def inputs_on(device, forward_input):
    arguments = forward_input.args
    if arguments and isinstance(arguments[0], PackedSequence):  # Its batch sizes stay on the host.
        data, rest, keywords = moved(
            (arguments[0].data, arguments[1:], forward_input.kwargs), device
        )
        return (PackedSequence(data, arguments[0].batch_sizes), *rest), keywords
    return moved((arguments, forward_input.kwargs), device)


def check(info, dtypes, limit):
    compared = 0
    for dtype, training in itertools.product(dtypes, (True, False)):
        samples = info.module_inputs_func(
            info, device="cpu", dtype=dtype, requires_grad=True, training=training
        )
        for sample in samples[:limit]:
            if sample.forward_input is None:
                continue
            made_with = sample.constructor_input
            module = info.module_cls(*made_with.args, **made_with.kwargs).to(dtype).train(training)
            on_device = copy.deepcopy(module).npu()
            torch.manual_seed(0)
            expected = step(module, *inputs_on("cpu", sample.forward_input))
            torch.manual_seed(0)
            actual = step(on_device, *inputs_on("npu", sample.forward_input))
            values = comparison(info.name, dtype)
            assert_same(actual, expected, None if drew_random_numbers() else values)
            compared += 1
    assert compared > 0


ENTRIES = [pytest.param(info, id=info.name) for info in module_db]


@pytest.mark.parametrize("info", ENTRIES)
def test_some_samples(info):
    check(info, [torch.float32], QUICK_SAMPLES)


@pytest.mark.slow
@pytest.mark.parametrize("info", ENTRIES)
def test_every_sample_in_every_dtype(info):
    check(info, sorted(info.supported_dtypes("cpu"), key=str), None)
