"""The vendor's backends for `torch.compile`."""

import sys

from foothill.compiler import guard as _deterministic_guard
from foothill.npu import npugraph_ex

__all__ = ["npugraph_ex"]

sys.modules[f"{__name__}._deterministic_guard"] = _deterministic_guard
sys.modules[f"{__name__}.npugraph_ex"] = npugraph_ex
sys.modules[f"{__name__}.npugraph_ex.scope"] = npugraph_ex.scope
