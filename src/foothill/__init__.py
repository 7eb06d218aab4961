"""Foothill: code written for `torch_npu` runs on an emulated Ascend card.

Importing this package imports no torch and changes nothing.
"""

import sys as _sys
import typing as _typing

from foothill._base import errors as _errors
from foothill._base import options as _options
from foothill._base.allowance import allow
from foothill._base.emulation import emulate
from foothill._base.errors import LimitError, LimitWarning, RaceError, RaceWarning
from foothill._base.options import OptionError
from foothill._startup.activation import enable

__all__ = [
    "LimitError",
    "LimitWarning",
    "OptionError",
    "RaceError",
    "RaceWarning",
    "allow",
    "emulate",
    "enable",
]

# Release 0.1 defined its exceptions under these paths. The compiled core imports the first.
_sys.modules[f"{__name__}.errors"] = _errors
_sys.modules[f"{__name__}.options"] = _options

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Every `from foothill import _C` comes here first, until the core is loaded.
        if name == "_C":
            from foothill._base import torch_build

            return torch_build.load_core()
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
