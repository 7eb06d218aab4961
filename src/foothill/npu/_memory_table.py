"""The table of `memory_summary`. Its layout is the vendor's, since programs parse it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

_TITLES = {
    "allocated_bytes": "Allocated memory",
    "active_bytes": "Active memory",
    "reserved_bytes": "NPU reserved memory",
    "inactive_split_bytes": "Non-releasable memory",
    "allocation": "Allocations",
    "active": "Active allocs",
    "segment": "NPU reserved segments",
    "inactive_split": "Non-releasable allocs",
    "oversize_allocations": "Oversize allocations",
    "oversize_segments": "Oversize NPU segments",
}
_COLUMNS = ("current", "peak", "allocated", "freed")
# The units, the step between them, and how many of the next unit make it the one to use.
_BYTES = (("B ", "KB", "MB", "GB", "TB", "PB"), 1024, 768)
_COUNTS = (("  ", "K ", "M "), 1000, 750)
_WIDTH = 75


def _cell(number: int, total: int, is_bytes: bool) -> str:
    """A pool's number is in the unit that suits the total over both pools."""
    units, step, least = _BYTES if is_bytes else _COUNTS
    power = sum(total >= least * step**each for each in range(1, len(units)))
    return f"{number // step**power:7d} {units[power]}"


def _rows(key: str, stat: Mapping[str, Any], abbreviated: bool) -> Iterator[str]:
    totals = stat.get("all", stat)
    rows = {_TITLES[key]: totals}
    if "all" in stat and not abbreviated:
        rows |= {f"      from {size} pool": stat[f"{size}_pool"] for size in ("large", "small")}
    for title, numbers in rows.items():
        cells = (_cell(numbers[each], totals[each], key.endswith("bytes")) for each in _COLUMNS)
        yield f" {title:<21} | {' | '.join(cells)} "


def table(stats: Mapping[str, Any], device: int, abbreviated: bool) -> str:
    """The text for a card's nested statistics."""
    ooms, retries = (
        f"NPU OOMs: {stats['num_ooms']}",
        f"npuMalloc retries: {stats['num_alloc_retries']}",
    )
    lines = [
        "=" * _WIDTH,
        f"{'':18}PyTorch NPU memory summary, device ID {device}",
        "-" * _WIDTH,
        f"{'':12}{ooms:<24}|{'':8}{retries}",
        "=" * _WIDTH,
        f"{'Metric':>14}{'':9}| Cur Usage  | Peak Usage | Tot Alloc  | Tot Freed",
    ]
    for key in _TITLES:
        lines += ["-" * _WIDTH, *_rows(key, stats[key], abbreviated)]
    return "".join(f"|{line:<{_WIDTH}}|\n" for line in [*lines, "=" * _WIDTH])
