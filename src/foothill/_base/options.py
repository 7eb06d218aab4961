"""The options of a run, parsed and checked here for every way of giving them."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from foothill._machine import Chip

MAX_DEVICES = 16
_MIN_MEMORY = 2 << 20  # One segment of the allocator.
_MAX_MEMORY = 1 << 50
_SIZE = re.compile(r"(\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})\s*(?:([kmgt])i?)?b?", re.ASCII)
_REPORT_SUFFIXES = (".html", ".htm", ".json", ".md")
_MAX_SHOWN_LENGTH = 200
_CHECKS = ("races", "limits")


class OptionError(ValueError):
    """An option has a bad value, or can no longer change."""

    __module__ = "foothill"


def _chips() -> dict[str, Chip]:
    from foothill import _machine  # Here, so that `import foothill` needs no compiled part.

    return {chip.name: chip for chip in _machine.chips()}


def _chip_key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower()).removeprefix("ascend")


def _parse_chip(text: str) -> str | None:
    names = {_chip_key(name): name for name in _chips()}
    aliases = {chip.alias: chip.name for chip in _chips().values() if chip.alias}
    return (names | aliases).get(_chip_key(text))


def _parse_devices(text: str) -> int | None:
    valid = re.fullmatch(r"\d{1,3}", text, re.ASCII) and int(text) <= MAX_DEVICES
    return int(text) if valid else None


def _parse_memory(text: str) -> int | None:
    match = _SIZE.fullmatch(text.lower().replace("_", ""))
    if not match:
        return None
    size = int(Decimal(match[1]) * 1024 ** " kmgt".index(match[2] or " "))
    return size if _MIN_MEMORY <= size <= _MAX_MEMORY else None


def _parse_report(text: str) -> str | None:
    """The report's path, if it can be written. A long run must not fail on that at its end."""
    try:
        path = Path(text).expanduser().absolute()
        folder = next(parent for parent in path.parents if parent.exists())
        writable = folder.is_dir() and os.access(folder, os.W_OK) and not path.is_dir()
    except (OSError, RuntimeError, ValueError):
        return None
    return str(path) if writable and path.suffix.lower() in _REPORT_SUFFIXES else None


@dataclasses.dataclass(frozen=True)
class Option:
    """One option: its name, its help, and a parser that gives None for a bad value."""

    name: str
    meaning: str
    accepts: Callable[[], str]
    parse: Callable[[str], object | None]

    @property
    def variable(self) -> str:
        """The environment variable that sets it."""
        return f"FOOTHILL_{self.name.upper()}"


def _choice(name: str, meaning: str, *choices: str) -> Option:
    return Option(
        name,
        meaning,
        lambda: f"one of {', '.join(choices)}",
        lambda text: text.lower() if text.lower() in choices else None,
    )


OPTIONS = (
    Option("chip", "the chip to emulate", lambda: f"one of {', '.join(_chips())}", _parse_chip),
    Option(
        "devices",
        "cards in the machine",
        lambda: f"a whole number from 0 to {MAX_DEVICES}",
        _parse_devices,
    ),
    Option(
        "memory",
        "memory per card",
        lambda: "a size from 2MiB to 1024TiB, such as 512MiB, 2GiB, 2g or a number of bytes",
        _parse_memory,
    ),
    _choice("races", "what a race between streams does", "error", "warn", "off"),
    _choice("limits", "what an op that the chip refuses does", "error", "warn", "off"),
    Option(
        "report",
        "where to write the portability report",
        lambda: "a file ending in .html, .json or .md, in a place that can be written",
        _parse_report,
    ),
    _choice("driver", "what stands behind the device", "emulator", "cann"),
)


@dataclasses.dataclass(frozen=True)
class Options:
    """The value of every option. docs/configuration.md describes them."""

    chip: str = "Ascend910B2"
    devices: int = 1
    memory: int | None = None
    races: str = "error"
    limits: str = "error"
    driver: str = "emulator"
    report: str | None = None

    @property
    def card_memory(self) -> int:
        """Bytes of memory on each card: `memory`, or else the chip's."""
        return self.memory or _chips()[self.chip].memory


def resolve(given: Mapping[str, object] | None = None) -> Options:
    """The options in `given`, then those in the environment, then the defaults."""
    given = given or {}
    names = [option.name for option in OPTIONS]
    if unknown := sorted(set(given) - set(names)):
        raise OptionError(f"there is no option {unknown[0]!r}; the options are {', '.join(names)}")
    values: dict[str, Any] = {}
    sources: dict[str, str] = {}
    for option in OPTIONS:
        source, raw = f"--{option.name}", given.get(option.name)
        if raw is None:
            source, raw = option.variable, os.environ.get(option.variable, "").strip() or None
        if raw is not None:
            values[option.name] = option.parse(str(raw).strip())
            if values[option.name] is None:
                shown = repr(raw)
                if len(shown) > _MAX_SHOWN_LENGTH:
                    shown = f"{shown[:_MAX_SHOWN_LENGTH]}..."
                raise OptionError(f"{source} must be {option.accepts()}, but got {shown}")
            sources[option.name] = source
    if values.get("driver") == "cann":
        for check in _CHECKS:
            if values.setdefault(check, "off") != "off":
                raise OptionError(
                    f"{sources[check]} is {values[check]}, but that check needs the emulator. "
                    "With --driver cann, leave it out or set it to off."
                )
    return Options(**values)
