"""Triton's kernels. `make test-triton` installs Triton and runs these."""

import importlib.util

import pytest
import torch

from foothill import _C

collect_ignore_glob = [] if importlib.util.find_spec("triton") else ["*.py"]


@pytest.fixture(autouse=True)
def default_checks():
    torch.manual_seed(0)
    _C.set_limit_mode("error")
    yield
    _C.set_limit_mode("off")
    torch.npu.synchronize()
