"""What the vendor's report of the environment reads."""

from __future__ import annotations

from foothill._base import toolkit


def get_cann_version() -> str:
    """The version of the toolkit that ASCEND_HOME_PATH names, or "not known"."""
    return toolkit.named_version() or "not known"
