"""Checks that each C++ layer includes only the layers that csrc/CMakeLists.txt lets it use."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from pathlib import Path


def read_layers(csrc: Path) -> dict[str, set[str]]:
    """For each layer's folder, itself and all that it may use."""
    layers: dict[str, set[str]] = {}
    text = (csrc / "CMakeLists.txt").read_text()
    for folder, rest in re.findall(r"^add_layer\(([^\s)]+)([^)]*)\)", text, re.MULTILINE):
        used = re.search(r"\A\s+USES(.*?)(?:LINKS|\Z)", rest, re.DOTALL)
        # A layer can only name earlier ones, so there is no cycle.
        layers[folder] = (
            {folder}.union(*(layers[name] for name in used[1].split())) if used else {folder}
        )
    return layers | {"bindings": {"bindings", *layers}}


def violations(csrc: Path) -> Iterator[str]:
    """A message for each file outside every layer, and for each include that points up or aside."""
    layers = read_layers(csrc)

    def layer_of(path: str) -> str | None:
        return next((folder for folder in layers if path.startswith(f"{folder}/")), None)

    for file in sorted([*csrc.rglob("*.h"), *csrc.rglob("*.cpp")]):
        name = file.relative_to(csrc).as_posix()
        own = layer_of(name)
        if own is None:
            yield f"csrc/{name} is in no layer"
            continue
        for header in re.findall(r'^#\s*include "(.*)"', file.read_text(), re.MULTILINE):
            if layer_of(header) not in layers[own]:
                yield f"csrc/{name} includes {header}, which the layer {own} may not use"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(__file__).parents[1] / "csrc")) or None)
