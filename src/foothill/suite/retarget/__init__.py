"""Points tests that were written for CUDA or for the CPU at the device, as they are imported."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from foothill._compat import cuda_alias, pytorch_tests
from foothill.suite.retarget import modules
from foothill.suite.settings import Settings

if TYPE_CHECKING:
    import pytest


def apply(settings: Settings, config: pytest.Config | None = None) -> None:
    """Retargets what this process imports from now on. With `config`, asserts are pytest's."""
    if settings.device == "npu":
        __import__("torch_npu")
    pytorch_tests.install(settings.device)
    alias = settings.device if settings.cuda_alias and settings.device != "cuda" else None
    if alias:
        cuda_alias.install(alias)
        pytorch_tests.claim_a_capability()
    sys.meta_path.insert(0, modules.Finder(Path(settings.test_dir), alias, config))
