"""The import paths, entry points and pickles of release 0.1 keep working."""

import importlib.metadata
import pickle
import sys

import pytest
import torch_npu

import foothill

MODULES = """
    foothill foothill.checkpoint foothill.errors foothill.options foothill.pytest_plugin
    torch.npu torch.npu.amp torch.npu.graphs torch.npu.memory torch.npu.mstx torch.npu.npugraph_ex
    torch.npu.npugraph_ex.scope torch.npu.random torch.npu.streams torch.npu.utils
    torch_npu torch_npu._C torch_npu._C._distributed_c10d
    torch_npu.npu torch_npu.npu.amp torch_npu.npu.graphs torch_npu.npu.memory torch_npu.npu.mstx
    torch_npu.npu.npugraph_ex torch_npu.npu.npugraph_ex.scope torch_npu.npu.random
    torch_npu.npu.streams torch_npu.npu.utils
    torch_npu.distributed torch_npu.distributed.distributed_c10d
    torch_npu.dynamo torch_npu.dynamo._deterministic_guard torch_npu.dynamo.npugraph_ex
    torch_npu.dynamo.npugraph_ex.scope torch_npu.optim
    torch_npu.profiler torch_npu.profiler.experimental_config torch_npu.profiler.profiler
    torch_npu.profiler.scheduler
    torch_npu.testing torch_npu.testing.common_distributed torch_npu.testing.common_utils
    torch_npu.testing.decorator torch_npu.testing.testcase
    torch_npu.testing._internal.common_dtensor torch_npu.testing._internal.common_fsdp
    torch_npu.contrib torch_npu.contrib.transfer_to_npu
"""


def test_every_module_imports(python):
    python("\n".join(f"import {name}" for name in MODULES.split()))


def test_every_entry_point_loads():
    points = importlib.metadata.distribution("foothill").entry_points
    assert {(point.group, point.name) for point in points if point.load()} == {
        ("console_scripts", "foothill"),
        ("pytest11", "foothill"),
        ("torch.backends", "foothill"),
    }


def test_the_pytest_plugin_loads_by_its_path(command, tmp_path):
    (tmp_path / "test_it.py").write_text("def test_it():\n    import torch_npu\n")
    arguments = ["-m", "pytest", "-p", "foothill.pytest_plugin", "--foothill"]
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    assert "1 passed" in command(sys.executable, *arguments, cwd=tmp_path, env=env).stdout


@pytest.mark.parametrize(
    ("module", "name", "value"),
    [
        ("foothill", "RaceError", foothill.RaceError),
        ("foothill.options", "OptionError", foothill.OptionError),
        ("foothill.fused", "Format", torch_npu.Format),
        ("foothill.optim", "NpuFusedAdamW", torch_npu.optim.NpuFusedAdamW),
        ("foothill.npu.amp", "GradScaler", torch_npu.npu.amp.GradScaler),
    ],
)
def test_a_pickle_finds_its_class(module, name, value):
    assert pickle.loads(f"c{module}\n{name}\n.".encode()) is value
