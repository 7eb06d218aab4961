"""Foothill: code written for `torch_npu` runs on an emulated Ascend card.

Importing this package imports no torch and changes nothing.
"""

from foothill.activation import enable
from foothill.allowance import allow
from foothill.errors import LimitError, LimitWarning, RaceError, RaceWarning
from foothill.options import OptionError

__all__ = [
    "LimitError",
    "LimitWarning",
    "OptionError",
    "RaceError",
    "RaceWarning",
    "allow",
    "enable",
]
