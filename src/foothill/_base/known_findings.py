"""Races in other projects that are real and harmless. They stop no run, and the report lists them.

An entry covers the races whose earlier access is made in one function, and no others.
"""

from __future__ import annotations

from typing import NamedTuple


class KnownFinding(NamedTuple):
    """A function, and why the races that begin in it do no harm."""

    file: str
    """From the package on."""
    function: str
    reason: str


KNOWN_FINDINGS = (
    KnownFinding(
        "vllm_ascend/patch/worker/patch_uva.py",
        "_sync_dirty_rows",
        "The dummy runs of vLLM's start-up refill this pinned buffer before its last upload was "
        "waited for. Their results are thrown away.",
    ),
)
