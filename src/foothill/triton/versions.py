"""Loads the interpreter, and checks it if this version of Triton is not a tested one."""

from __future__ import annotations

import functools
import importlib.util
import os
import warnings
from collections.abc import Callable
from typing import Any

import triton

from foothill import _C
from foothill.triton import patches

TESTED = ("3.6.0",)


@functools.cache
def launcher() -> Callable[..., Any]:
    """The function that launches a kernel. Raises if the installed packages will not do."""
    for package in ("numpy", "ml_dtypes"):
        if importlib.util.find_spec(package) is None:
            raise ModuleNotFoundError(
                f"foothill needs {package} to run Triton kernels: `pip install {package}`, or "
                "install Foothill with its extra `triton`.",
                name=package,
            )
    if triton.__version__ in TESTED:
        return _load()
    untested = f"foothill was tested with Triton {', '.join(TESTED)}, and not {triton.__version__}"
    try:
        launch = _load()
        importlib.import_module("foothill.triton.self_check").run()
    except Exception as error:
        raise RuntimeError(
            f"{untested}, which fails its check ({error!r}). Install a tested version."
        ) from error
    warnings.warn(f"{untested}. It passed a short check of its results.", stacklevel=2)
    return launch


def _load() -> Callable[..., Any]:
    from foothill.triton import launch

    patches.INTERPRETER_PATCHES.apply()
    _C.skip_frames_in(f"{triton.__path__[0]}{os.sep}")
    return launch.launch
