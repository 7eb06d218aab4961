"""The `[tool.foothill]` table of a project's pyproject.toml."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from typing import Any


def nearest() -> Path | None:
    """The pyproject.toml that has the table, in the current folder or the closest one above it."""
    with contextlib.suppress(OSError):  # The current folder may be gone, or one above unreadable.
        for folder in (here := Path.cwd(), *here.parents):
            path = folder / "pyproject.toml"
            # A broken file that has nothing to do with Foothill must not stop a run.
            if path.is_file() and b"foothill" in path.read_bytes().replace(b"\0", b""):
                try:
                    if read(path):
                        return path
                except ValueError:
                    return path  # Whoever reads it for its options reports the error.
    return None


def read(path: Path) -> dict[str, Any]:
    """The table, which is empty if the file has none. Raises ValueError for a bad file."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    tools = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool", {})
    table = tools.get("foothill", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise ValueError("tool.foothill must be a table")
    return table
