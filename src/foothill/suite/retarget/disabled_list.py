"""Has PyTorch's test framework read the vendor's DISABLED_TESTS_FILE, outside the suite too."""

from __future__ import annotations

import functools
import os
import unittest
from pathlib import Path
from typing import Any

import torch

from foothill._compat import patches

_COMMON_UTILS = "torch.testing._internal.common_utils"

PATCHES = patches.Group("torch_npu.testing is imported, and DISABLED_TESTS_FILE is set")


def install() -> None:
    """Skips the cases that the file lists, if the variable names one."""
    if name := os.environ.get("DISABLED_TESTS_FILE"):
        PATCHES.apply(path=Path(name))


@PATCHES.add(
    f"{_COMMON_UTILS}.check_if_enable", f"{_COMMON_UTILS}.disabled_tests_dict", after=_COMMON_UTILS
)
def _use_disabled_list(common_utils: Any, path: Path) -> None:
    """PyTorch's matcher knows neither the tags of chips nor the two names of a generated class."""
    from foothill.suite.disabled import Disabled

    npu: Any = torch.get_device_module("npu")
    disabled = functools.cache(lambda: Disabled(path, "npu", npu.get_device_name(0)))
    check_if_enable = common_utils.check_if_enable

    def check(test: unittest.TestCase) -> None:
        if reason := disabled().reason(type(test).__name__, test._testMethodName):
            raise unittest.SkipTest(reason)
        check_if_enable(test)

    common_utils.disabled_tests_dict = {}
    common_utils.check_if_enable = check
