"""Importing this points PyTorch's own test framework at npu."""

from foothill._compat import pytorch_tests as _pytorch_tests
from foothill.suite.retarget import disabled_list as _disabled_list

__all__: list[str] = []

_pytorch_tests.install("npu")
_disabled_list.install()
