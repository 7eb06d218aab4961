"""What the stand-ins for Ascend packages other than `torch_npu` are made of.

Libraries import such packages at the top of a module, even for models that never call them.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
import warnings
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NoReturn

from foothill._base import missing

_SITE = Path(__file__).resolve().parents[1] / "site"


def not_implemented(name: str) -> Callable[..., NoReturn]:
    """A function that can be imported, and raises when it is called."""

    def function(*args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(f"{missing.message(name)} It is here only to be imported.")

    function.__module__, _, function.__name__ = name.rpartition(".")
    function.__qualname__ = function.__name__
    return function


def yield_to_installed(module: str) -> bool:
    """Puts the installed package in the place of its stand-in, if `module` of it can be imported.

    A stand-in calls this while it is being imported. It comes first on the search path, and would
    otherwise hide that package.
    """
    package = module.partition(".")[0]
    spec = PathFinder.find_spec(
        package, [path for path in sys.path if Path(path).resolve() != _SITE]
    )
    if spec is None or spec.loader is None:  # Without a loader, it is only a folder of that name.
        return False
    stand_in = sys.modules[package]
    try:
        installed = sys.modules[package] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(installed)
        importlib.import_module(module)
    except Exception as error:
        for name in [name for name in sys.modules if name.startswith(f"{package}.")]:
            del sys.modules[name]
        sys.modules[package] = stand_in
        warnings.warn(
            f"foothill: {spec.origin} cannot be imported ({error}), so a stand-in for {package} "
            "takes its place.",
            stacklevel=2,
        )
        return False
    return True
