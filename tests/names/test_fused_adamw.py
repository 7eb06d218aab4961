import copy
import io
import warnings

import numpy as np
import pytest
import torch
import transformers
from torch_npu.optim import NpuFusedAdamW


def parameter(*values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype, device="npu", requires_grad=True)


def train(optimizer, weight, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        weight.pow(2).sum().backward()
        optimizer.step()


@pytest.mark.filterwarnings("error:foothill")
@pytest.mark.parametrize("amsgrad", [False, True])
def test_steps_follow_the_formula(amsgrad):
    weight, idle = parameter(1.0, -2.0, 0.5), parameter(3.0)
    groups = [{"params": [idle]}, {"params": [weight], "lr": 0.1}]
    settings = {"betas": (0.8, 0.5), "eps": 1e-3, "weight_decay": 0.2, "amsgrad": amsgrad}
    optimizer = NpuFusedAdamW(groups, **settings)
    train(optimizer, weight, 6)

    x, mean, square, highest = np.array([1.0, -2.0, 0.5]), 0, 0, 0
    for step in range(1, 7):
        mean, square = 0.8 * mean + 0.2 * 2 * x, 0.5 * square + 0.5 * (2 * x) ** 2
        highest = np.maximum(highest, square) if amsgrad else square
        direction = mean / (1 - 0.8**step) / (np.sqrt(highest / (1 - 0.5**step)) + 1e-3)
        x = x - 0.1 * (direction + 0.2 * x)
    np.testing.assert_allclose(weight.tolist(), x, atol=1e-6)
    assert optimizer.state[weight]["step"] == 6
    assert idle.item() == 3.0


def test_a_saved_or_copied_optimizer_goes_on_with_the_same_bits():
    weight = parameter(1.0, -2.0)
    optimizer = NpuFusedAdamW([weight], lr=0.1)
    train(optimizer, weight, 2)
    file = io.BytesIO()
    torch.save(optimizer.state_dict(), file)
    file.seek(0)
    loaded = NpuFusedAdamW([parameter(*weight.tolist())])
    loaded.load_state_dict(torch.load(file, map_location="cpu"))

    results = []
    for each in (copy.deepcopy(optimizer), loaded, optimizer):
        [own] = each.param_groups[0]["params"]
        train(each, own, 2)
        results.append(own.tolist())
    assert results[0] == results[1] == results[2]


def test_clipping():
    first, second = parameter(0.0), parameter(0.0, dtype=torch.float16)
    first.grad, second.grad = torch.full_like(first, 3), torch.full_like(second, 4)
    assert NpuFusedAdamW([first, second]).clip_grad_norm_fused_(2.5).item() == 5
    assert [first.grad.item(), second.grad.item()] == pytest.approx([1.5, 2])


def test_what_the_vendors_class_refuses():
    with pytest.raises(ValueError, match="set_to_none is not supported"):
        NpuFusedAdamW([parameter(1.0)]).zero_grad(set_to_none=True)
    with pytest.raises(ValueError, match="Invalid beta parameter at index 1"):
        NpuFusedAdamW([parameter(1.0)], betas=(0.9, 1.0))
    with pytest.raises(ValueError, match="Invalid learning rate"):
        NpuFusedAdamW([parameter(1.0)], lr=-1)
    weight = parameter(1.0, dtype=torch.bfloat16)
    with pytest.raises(TypeError, match=r"float32 or float16, but received torch\.bfloat16"):
        train(NpuFusedAdamW([weight]), weight, 1)
    weight = torch.ones(1, requires_grad=True)
    with pytest.raises(RuntimeError, match="must be on an npu"):
        train(NpuFusedAdamW([weight]), weight, 1)


def test_a_replaced_gradient_warns_once():
    weight = parameter(1.0)
    optimizer = NpuFusedAdamW([weight])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            weight.grad = torch.ones_like(weight)
            optimizer.step()
    [warning] = caught
    assert "a gradient has been replaced" in str(warning.message)
    assert warning.filename == __file__


def test_trainer_gets_what_it_does_with_pytorchs_adamw(tmp_path):
    def weights_after(optim):
        transformers.set_seed(0)
        sizes = {"n_embd": 8, "n_layer": 1, "n_head": 2, "n_positions": 4, "vocab_size": 16}
        config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
        model = transformers.GPT2LMHeadModel(config)
        arguments = transformers.TrainingArguments(
            tmp_path, optim=optim, max_steps=3, learning_rate=0.01, weight_decay=0.1, report_to=[]
        )
        data = [{"input_ids": row, "labels": row} for row in torch.randint(16, (8, 4))]
        trainer = transformers.Trainer(model, arguments, train_dataset=data)
        trainer.train()
        return type(trainer.optimizer.optimizer), model.transformer.wte.weight

    with pytest.warns(UserWarning, match="a gradient has been replaced"):
        used, weights = weights_after("adamw_torch_npu_fused")
    assert used is NpuFusedAdamW
    assert weights.is_npu
    torch.testing.assert_close(weights, weights_after("adamw_torch")[1])
