"""Points tests that were written for CUDA or for the CPU at the device, as they are imported."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from foothill import cuda_alias
from foothill.suite.retarget import gates, literals
from foothill.suite.settings import Settings

if TYPE_CHECKING:
    import pytest


def apply(settings: Settings, config: pytest.Config | None = None) -> None:
    if settings.device == "npu":
        __import__("torch_npu")
    gates.install(settings.device)
    if settings.cuda_alias and settings.device != "cuda":
        cuda_alias.install(settings.device)
        gates.claim_a_capability()
        literals.install(Path(settings.test_dir), settings.device, config)
