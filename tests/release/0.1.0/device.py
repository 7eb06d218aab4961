"""Uses Foothill's own names, keywords and variables, and prints what they do."""

import os
import warnings

import foothill

os.environ.update(FOOTHILL_DEVICES="3", FOOTHILL_CHIP="910b3", FOOTHILL_RACES="warn")
try:
    foothill.enable(memory="a lot")
except foothill.OptionError as error:
    print("OptionError", isinstance(error, ValueError))
foothill.enable(memory="64MiB", limits="error", driver="emulator")

import torch
import torch_npu

from foothill.checkpoint import checkpoint, checkpoint_exclude_wrapper, is_recomputing

print(torch.npu.device_count(), torch.npu.get_device_name(2), torch.npu.mem_get_info()[1])

x = torch.arange(4.0, device="npu")
print(torch.npu.memory_allocated(), torch.npu.memory_reserved())
try:
    torch.empty(2**25, device="npu")
except torch.OutOfMemoryError:
    print("OutOfMemoryError")

wide = torch.eye(2, dtype=torch.float64, device="npu")
try:
    wide @ wide
except foothill.LimitError as error:
    print("LimitError", str(error).splitlines()[0])
with foothill.allow(op="matmul"):
    print((wide @ wide).tolist())


def race():
    torch.npu.synchronize()
    with torch.npu.stream(torch.npu.Stream()):
        x.mul_(2)
    return x.sum().item()


with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    with foothill.allow(at="device.py"):
        print(race(), len(caught))
    print(race(), [each.category is foothill.RaceWarning for each in caught])
torch.npu.synchronize()

print([round(each, 3) for each in torch_npu.npu_rms_norm(x, torch.ones_like(x))[0].tolist()])

replays = []
square = checkpoint_exclude_wrapper(torch.square, save_output=True)


def block(value):
    replays.append(is_recomputing())
    return square(value + 1).square()


leaf = torch.ones(2, device="npu", requires_grad=True)
checkpoint(block, leaf, early_stop=False, swap_inputs=True, use_reentrant=False).sum().backward()
print(replays, leaf.grad.tolist())
