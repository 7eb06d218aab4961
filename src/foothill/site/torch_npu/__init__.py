"""Foothill under the vendor's name. Only names live here, bound to the real modules."""

import importlib.util
import sys
from types import ModuleType

if importlib.util.find_spec("foothill") is None:
    raise ImportError(
        f"This torch_npu is Foothill's, but Foothill is not installed for {sys.executable}. "
        "Activate the environment that has it, or install it in this one."
    )

# Before anything else, since importing torch may import this module again.
import torch  # noqa: F401

from foothill._base import options, torch_build
from foothill._startup import backend

if not backend.is_installed():
    backend.install(options.resolve())

from foothill import _C
from foothill import ops as _ops
from foothill._base import missing
from foothill.npu.graph_debugging import print_npugraph_tensor, save_npugraph_tensor
from foothill.npu.streams import erase_stream
from foothill.ops import *  # noqa: F403
from torch_npu import dynamo

__all__ = ["dynamo", "erase_stream", "npu", "print_npugraph_tensor", "save_npugraph_tensor"]
__all__ += _ops.__all__
__version__ = f"{torch_build.built_for()}+foothill"
globals().update(_ops.DTYPES)  # Not in `__all__`, where `bool` would hide the builtin.
unsupported_dtype = list(backend.UNSUPPORTED_DTYPES)

npu = backend.publish(__name__)
sys.modules[f"{__name__}._C"] = _C
sys.modules[f"{__name__}._C._distributed_c10d"] = _C._distributed_c10d
sys.modules["foothill.fused"] = _ops  # Where a `Format` that release 0.1 pickled is looked up.

# The vendor's package imports these at once. Here they wait until a program names them.
_LAZY_SUBMODULES = ("contrib", "distributed", "op_plugin", "optim", "profiler", "utils", "version")


def __getattr__(name: str) -> ModuleType:
    if name in _LAZY_SUBMODULES and importlib.util.find_spec(f"{__name__}.{name}"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(name)  # foothill._base.missing writes the message.


def _autoload() -> None:
    """The vendor's entry point, which torch calls if the vendor's package is installed too."""


missing.explain()
