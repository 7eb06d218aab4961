"""`npu-smi` for the emulated machine, in the real tool's layout, which scripts parse."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence

from foothill._base import options
from foothill._cli import info

_WIDTHS = (27, 15, 52)


def main(arguments: Sequence[str]) -> int:
    """Runs `npu-smi`, and returns its exit code."""
    try:
        machine = options.resolve()
    except options.OptionError as error:
        print(f"npu-smi: {error}", file=sys.stderr)
        return 2
    views = {"info": _overview, "info -l": _list}
    view = views.get(" ".join(arguments))
    if view is None:
        print("npu-smi: Foothill implements only `info` and `info -l`.", file=sys.stderr)
        return 2
    print("\n".join(view(machine)))
    return 0


def _rule(character: str) -> str:
    return "+" + "+".join(character * width for width in _WIDTHS) + "+"


def _cells(*cells: str) -> str:
    padded = (f" {cell}".ljust(width) for cell, width in zip(cells, _WIDTHS, strict=True))
    return "|" + "|".join(padded) + "|"


def _overview(machine: options.Options) -> Iterator[str]:
    width = sum(_WIDTHS) + 2
    yield "+" + "-" * width + "+"
    yield "|" + f" npu-smi (Foothill {info.version()}, emulated cards)".ljust(width) + "|"
    yield _rule("-")
    yield _cells("NPU   Name", "Health", "Power(W)    Temp(C)           Hugepages-Usage(page)")
    yield _cells("Chip", "Bus-Id", "AICore(%)   Memory-Usage(MB)  HBM-Usage(MB)")
    yield _rule("=")
    name = machine.chip.removeprefix("Ascend")
    for card in range(machine.devices):
        # Every process has the cards to itself, so another one sees them idle.
        yield _cells(f"{card:<6}{name}", "OK", "NA          NA                0    / 0")
        yield _cells("0", "NA", f"0           0    / 0          0    / {machine.card_memory >> 20}")
        yield _rule("=")


def _list(machine: options.Options) -> Iterator[str]:
    yield f"\t{'Total Count':<31}: {machine.devices}"
    for card in range(machine.devices):
        yield f"\n\t{'NPU ID':<31}: {card}\n\t{'Chip Count':<31}: 1"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
