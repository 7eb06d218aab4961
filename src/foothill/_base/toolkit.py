"""The stand-in for CANN's toolkit, and the variables that CANN's set_env.sh would set."""

from __future__ import annotations

import os
from pathlib import Path

HOME = Path(__file__).parents[1] / "site" / "ascend-toolkit"

_VARIABLES = {
    "ASCEND_HOME_PATH": HOME,
    "ASCEND_TOOLKIT_HOME": HOME,
    "ASCEND_AICPU_PATH": HOME,
    "ASCEND_OPP_PATH": HOME / "opp",
}


def environment(driver: str) -> dict[str, str]:
    """The variables to set. The user's own stay, and real cards never get an outer run's."""
    if driver != "emulator":
        return {name: "" for name in _VARIABLES if _names_the_stand_in(name)}
    free = [name for name in _VARIABLES if not os.environ.get(name) or _names_the_stand_in(name)]
    return {name: str(_VARIABLES[name]) for name in free} if "ASCEND_HOME_PATH" in free else {}


def _names_the_stand_in(variable: str) -> bool:
    return Path(os.environ.get(variable, "")).is_relative_to(HOME)


def version_in(home: str | Path) -> str:
    """The version of the toolkit in that folder, or "" if it names none."""
    patterns = ("*/ascend_toolkit_install.info", "ascend_toolkit_install.info")
    for info in (file for pattern in patterns for file in sorted(Path(home).glob(pattern))):
        for line in info.read_text(errors="replace").splitlines():
            if line.startswith("version="):
                return line.removeprefix("version=").strip()
    return ""


def named_version() -> str:
    """The version of the toolkit that ASCEND_HOME_PATH names, or ""."""
    home = os.environ.get("ASCEND_HOME_PATH")
    return version_in(home) if home else ""
