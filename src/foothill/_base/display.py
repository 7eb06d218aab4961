"""Sizes, counts and paths as people read them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def format_size(count: float) -> str:
    """A number of bytes, in the largest unit up to GiB that keeps it at 1 or more."""
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.4g} {unit}"
        count /= 1024
    return f"{count:.2f} GiB"


def format_flops(count: float) -> str:
    """A number of floating-point operations, such as "263 TFLOPs"."""
    for prefix in ("", "k", "M", "G", "T"):
        if count < 1000:
            return f"{count:.4g} {prefix}FLOPs"
        count /= 1000
    return f"{count:.4g} PFLOPs"


def short_path(file: str) -> str:
    """An installed package's file, from the package's name on."""
    return file.rpartition("site-packages/")[2]


def describe_stack(stack: Mapping[str, Any]) -> str:
    """One of a finding's `stacks`, in a line."""
    parts = [f"from {short_path(caller)}" for caller in stack["callers"]]
    if stack["forward"]:
        parts.append(f"in the backward of {short_path(stack['forward'])}")
    return ", ".join(parts)
