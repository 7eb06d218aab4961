"""Every entry of PyTorch's OptimizerInfo database, in each implementation, against the CPU."""

import copy
from collections.abc import Iterator
from typing import Any

import pytest
import torch
from torch.testing._internal.common_optimizers import optim_db

from foothill.suite.bundled.inexact import comparison
from foothill.suite.bundled.parity import (
    DEVICE,
    assert_same,
)


def train(info: Any, keywords: Any, device: str, dtype: torch.dtype) -> Any:
    """Two weights after four steps of the optimizer, from the same start on any device."""
    generator = torch.Generator().manual_seed(0)
    weights = [
        torch.randn(shape, generator=generator, dtype=dtype).to(device).requires_grad_()
        for shape in [(3, 4), (4, 2)]
    ]
    optimizer = info.optim_cls(weights, **copy.deepcopy(keywords))

    def closure() -> Any:
        optimizer.zero_grad()
        loss = (weights[0] @ weights[1]).abs().square().sum()
        loss.backward()
        return loss

    for _ in range(4):
        optimizer.step(closure)
    return weights


def cases() -> Iterator[Any]:
    """Each optimizer for dense gradients, in each of its implementations."""
    info: Any
    for info in optim_db:
        if not info.only_supports_sparse_grads:
            for implementation in ("for-loop", *info.supported_impls):
                name = f"{info.optim_cls.__name__}-{implementation}"
                yield pytest.param(info, implementation, id=name)


@pytest.mark.parametrize(("info", "implementation"), list(cases()))
def test_four_steps(info: Any, implementation: str) -> None:
    flags = {name: name == implementation for name in info.supported_impls}
    flags.pop("differentiable", None)
    dtypes = [torch.float32, torch.float64]
    if info.supports_complex and implementation != "fused":
        dtypes.append(torch.complex64)
    for dtype in dtypes:
        for sample in info.optim_inputs_func(device="cpu", dtype=dtype):
            keywords = sample.kwargs | flags
            actual, expected = (train(info, keywords, each, dtype) for each in (DEVICE, "cpu"))
            assert_same(actual, expected, comparison(info.optim_cls.__name__, dtype))


@pytest.mark.skipif(DEVICE == "cpu", reason="it is for accelerators")
@pytest.mark.parametrize(
    "info",
    [info for info in optim_db if info.has_capturable_arg],
    ids=lambda info: info.optim_cls.__name__,
)
def test_capturable_keeps_its_state_on_the_device(info: Any) -> None:
    actual = train(info, {"capturable": True}, DEVICE, torch.float32)
    assert_same(actual, train(info, {}, "cpu", torch.float32), {"rtol": 1e-4, "atol": 1e-5})
