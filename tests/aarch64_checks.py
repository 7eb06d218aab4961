"""What tools/test-aarch64 runs. It is one process, since torch is slow to import under qemu."""

import copy
import ctypes
import platform
import runpy
import sys
from pathlib import Path

import torch

import foothill

RACE_EXAMPLE = Path(__file__).parents[1] / "examples" / "race.py"


def train(model, device):
    model = copy.deepcopy(model).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    batch = torch.linspace(-1, 1, 128).view(8, 16).to(device)
    for _ in range(2):
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    return [parameter.detach().cpu() for parameter in model.parameters()]


def check_training_matches_the_cpu():
    torch.manual_seed(0)
    layers = [torch.nn.Linear(16, 32), torch.nn.LayerNorm(32), torch.nn.GELU()]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(32, 4))
    trained = train(model, "npu")
    torch.testing.assert_close(trained, train(model, "cpu"), rtol=0, atol=0)
    assert not torch.equal(trained[0], model[0].weight)


def race_in(action):
    try:
        action()
    except foothill.RaceError as error:
        return str(error)
    finally:
        torch.npu.synchronize()
    raise AssertionError("no race was reported")


def run_race_example(*arguments):
    sys.argv[1:] = arguments
    runpy.run_path(str(RACE_EXAMPLE))


def check_the_race_example():
    assert "write  aten::mul_" in race_in(run_race_example)
    run_race_example("--fixed")


def read_early(read):
    host = torch.ones(4, device="npu").to("cpu", non_blocking=True)
    read(host)
    torch.npu.synchronize()


def check_early_reads_of_a_download():
    assert "aten::mul" in race_in(lambda: read_early(lambda host: host * 2))
    # PyTorch does not see this read. It faults on a guarded page.
    assert "host code" in race_in(
        lambda: read_early(lambda host: ctypes.string_at(host.data_ptr(), host.nbytes))
    )


if __name__ == "__main__":
    assert platform.machine() == "aarch64"
    foothill.enable(limits="off")  # With them on, some results are the chip's, such as GELU's.
    for check in (
        check_training_matches_the_cpu,
        check_the_race_example,
        check_early_reads_of_a_download,
    ):
        check()
        print(f"{check.__name__} passed on aarch64, torch {torch.__version__}")
