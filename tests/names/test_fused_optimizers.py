"""The fused optimizers beside AdamW, against PyTorch's or against their papers' formulas."""

import copy
import math

import numpy as np
import pytest
import torch
from torch_npu import optim

START = np.array([[1.0, -2.0, 0.5], [0.3, 0.7, -1.5]])
TARGET = np.array([[0.5, 1.0, -1.0], [2.0, -0.5, 0.1]])
STEPS = 5


def distance(weight):
    return (weight - weight.new_tensor(TARGET)).pow(2).sum()


def trained(kind, device="npu", loss=distance, **settings):
    weight = torch.tensor(START, dtype=torch.float32, device=device, requires_grad=True)
    optimizer = kind([weight], **settings)
    for step in range(STEPS):
        if step == 2:
            optimizer = copy.deepcopy(optimizer)
            [weight] = optimizer.param_groups[0]["params"]
        optimizer.zero_grad()
        loss(weight).backward()
        optimizer.step()
    return weight.detach().cpu().numpy()


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "dampening": 0.2}),
        ("SGD", {"momentum": 0.5, "nesterov": True}),
        ("Adam", {}),
        ("Adam", {"amsgrad": True, "betas": (0.8, 0.1)}),
        ("Adadelta", {"rho": 0.5, "eps": 0.1}),
        ("RMSprop", {}),
        ("RMSprop", {"centered": True, "momentum": 0.5, "alpha": 0.7}),
    ],
    ids=str,
)
def test_those_that_pytorch_has_too(name, settings):
    settings = settings | {"lr": 0.05, "weight_decay": 0.1}
    ours = trained(getattr(optim, f"NpuFused{name}"), **settings)
    np.testing.assert_allclose(
        ours, trained(getattr(torch.optim, name), "cpu", **settings), atol=1e-5
    )


def moments(mean, square, grad):
    return 0.9 * mean + 0.1 * grad, 0.999 * square + 0.001 * grad**2


@pytest.mark.parametrize("clips", [False, True])
def test_lamb(clips):
    x, mean, square = START, 0, 0
    for _ in range(STEPS):
        grad = 2 * (x - TARGET)
        mean, square = moments(mean, square, grad / (np.linalg.norm(grad) if clips else 1))
        step = mean / (np.sqrt(square) + 0.01) + 0.1 * x
        x = x - 0.05 * np.linalg.norm(x) / np.linalg.norm(step) * step
    settings = {"lr": 0.05, "eps": 0.01, "weight_decay": 0.1, "use_global_grad_norm": clips}
    np.testing.assert_allclose(trained(optim.NpuFusedLamb, **settings), x, atol=1e-5)


def test_bert_adam():
    x, mean, square = START, 0, 0
    for share in (0, 0.5, 1, 2 / 3, 1 / 3):
        grad = 2 * (x - TARGET)
        mean, square = moments(mean, square, grad / np.linalg.norm(grad))
        x = x - 0.05 * share * (mean / (np.sqrt(square) + 1e-6) + 0.01 * x)
    ours = trained(optim.NpuFusedBertAdam, lr=0.05, warmup=0.4, t_total=STEPS)
    np.testing.assert_allclose(ours, x, atol=1e-5)


def test_rmsprop_as_tensorflow_has_it():
    x, square, mean, velocity = START, 1, 0, 0
    for _ in range(STEPS):
        grad = 2 * (x - TARGET) + 0.1 * x
        square, mean = 0.9 * square + 0.1 * grad**2, 0.9 * mean + 0.1 * grad
        velocity = 0.5 * velocity + 0.05 * grad / np.sqrt(square - mean**2 + 0.01)
        x = x - velocity
    settings = {"lr": 0.05, "eps": 0.01, "weight_decay": 0.1, "momentum": 0.5, "centered": True}
    np.testing.assert_allclose(trained(optim.NpuFusedRMSpropTF, **settings), x, atol=1e-5)


def test_adamp_is_adamw_unless_a_weight_is_scale_invariant():
    settings = {"lr": 0.05, "weight_decay": 0.1}
    expected = trained(torch.optim.AdamW, "cpu", **settings)
    np.testing.assert_allclose(trained(optim.NpuFusedAdamP, **settings), expected, atol=1e-5)

    weight = torch.tensor(START, dtype=torch.float32, device="npu", requires_grad=True)
    distance(weight / weight.norm(dim=1, keepdim=True)).backward()
    optim.NpuFusedAdamP([weight], **settings).step()
    step = weight.detach().cpu().numpy() - START * (1 - 0.05 * 0.1 * 0.1)
    assert abs((step * START).sum(1)).max() < 1e-5 < 0.01 < math.hypot(*step[0])


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("SGD", {"lr": 1, "nesterov": True}, "Nesterov momentum requires"),
        ("SGD", {}, "didn't specify a value of required optimization parameter lr"),
        ("RMSprop", {"momentum": -1}, "Invalid momentum value"),
        ("Adadelta", {"rho": 2}, "Invalid rho value"),
        ("BertAdam", {"lr": 1, "schedule": "steps"}, "Invalid schedule parameter"),
    ],
)
def test_bad_settings(name, settings, words):
    with pytest.raises(ValueError, match=words):
        trained(getattr(optim, f"NpuFused{name}"), **settings)
