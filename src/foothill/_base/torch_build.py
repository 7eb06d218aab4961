"""Loads the compiled core, but only beside the torch that it was built against."""

from __future__ import annotations

import importlib
import importlib.metadata
import json
import shlex
import sys
import warnings
from pathlib import Path
from types import ModuleType
from urllib.parse import unquote, urlparse

NEWEST_TESTED = (2, 14)


def built_for() -> str:
    """The version of torch that the core was built against, without a local part such as `+cpu`."""
    from foothill import _build_info  # Here, so that `import foothill` needs no build.

    return _build_info.TORCH_VERSION


def load_core() -> ModuleType:
    """Imports torch and then `foothill._C`. If they do not fit, the error says how to mend it."""
    installed = str(importlib.import_module("torch").__version__)
    # Checked first, since loading the core beside another version could crash the process.
    if installed.partition("+")[0] != built_for():
        raise RuntimeError(
            f"foothill was built for torch {built_for()}, but torch {installed} is installed. "
            f"To build it for this one, run:\n    {reinstall_command()}"
        )
    if "foothill._C" not in sys.modules:  # Importing torch may have loaded it already.
        _warn_if_untested(installed)
    try:
        return importlib.import_module("foothill._C")
    except ImportError as error:
        raise RuntimeError(
            f"foothill was built for another build of torch {built_for()} than the installed "
            f"{installed} (pip's and conda's differ), or its files are damaged: {error}. "
            f"To build it again, run:\n    {reinstall_command()}"
        ) from None


def _warn_if_untested(version: str) -> None:
    if tuple(int(part) for part in version.split(".")[:2]) > NEWEST_TESTED:
        newest = ".".join(map(str, NEWEST_TESTED))
        warnings.warn(
            f"foothill: torch {version} is newer than {newest}, the last that Foothill was tested "
            "on. It will be tried.",
            stacklevel=2,
        )


def reinstall_command() -> str:
    """The shell command that builds Foothill again from where it came, and leaves torch alone."""
    distribution = importlib.metadata.distribution("foothill")
    if (distribution.read_text("INSTALLER") or "").strip() == "uv":
        words = ["uv", "pip", "install", "--python", sys.executable]
        words += ["-C", f"python={sys.executable}", "--no-cache", "--reinstall"]
    else:
        words = [sys.executable, "-m", "pip", "install", "--no-cache-dir", "--force-reinstall"]
    source = _source(distribution.read_text("direct_url.json"))
    return shlex.join([*words, "--no-deps", *source])


def _source(record: str | None) -> list[str]:
    """The arguments that name Foothill's source, from the installer's record of it (PEP 610)."""
    origin = json.loads(record or "{}")
    url = origin.get("url", "")
    if not url or url.endswith(".whl"):
        return ["PATH_OR_URL_OF_FOOTHILLS_SOURCE"]
    subdirectory = origin.get("subdirectory", "")
    if "dir_info" in origin:
        editable = ["--editable"] if origin["dir_info"].get("editable") else []
        return [*editable, str(Path(unquote(urlparse(url).path), subdirectory))]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return [f"{url}#subdirectory={subdirectory}" if subdirectory else url]
