"""The options of a run, parsed and checked here for every way of giving them."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foothill._base import allowance, project_file

if TYPE_CHECKING:
    from foothill._machine import Chip

MAX_DEVICES = 16
_MAX_WORLD_SIZE = 1 << 20
_MIN_MEMORY = 2 << 20  # One segment of the allocator.
_MAX_MEMORY = 1 << 50
_SIZE = re.compile(r"(\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})\s*(?:([kmgt])i?)?b?", re.ASCII)
_REPORT_SUFFIXES = (".html", ".htm", ".json", ".md", ".sarif")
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
    aliases = {alias: chip.name for chip in _chips().values() for alias in chip.aliases}
    return (names | aliases).get(_chip_key(text))


def _parse_devices(text: str) -> int | None:
    valid = re.fullmatch(r"\d{1,3}", text, re.ASCII) and int(text) <= MAX_DEVICES
    return int(text) if valid else None


def _parse_size(text: str, least: int = 1) -> int | None:
    match = _SIZE.fullmatch(text.lower().replace("_", ""))
    if not match:
        return None
    size = int(Decimal(match[1]) * 1024 ** " kmgt".index(match[2] or " "))
    return size if least <= size <= _MAX_MEMORY else None


def _parse_switch(text: str) -> bool | None:
    return {"1": True, "true": True, "0": False, "false": False}.get(text.lower())


def _parse_count(text: str, least: int) -> int | None:
    valid = re.fullmatch(r"\d{1,7}", text, re.ASCII) and least <= int(text) <= _MAX_WORLD_SIZE
    return int(text) if valid else None


def _parse_report(text: str) -> str | None:
    """The report's path, if it can be written. A long run must not fail on that at its end."""
    try:
        path = Path(text).expanduser().absolute()
        folder = next(parent for parent in path.parents if parent.exists())
        writable = folder.is_dir() and os.access(folder, os.W_OK) and not path.is_dir()
    except (OSError, RuntimeError, ValueError):
        return None
    return str(path) if writable and path.suffix.lower() in _REPORT_SUFFIXES else None


def _parse_existing(text: str) -> str | None:
    try:
        path = Path(text).expanduser().absolute()
        return str(path) if path.exists() and not path.is_dir() else None
    except (OSError, RuntimeError, ValueError):
        return None


@dataclasses.dataclass(frozen=True)
class Option:
    """One option: its name, its help, and a parser that gives None for a bad value."""

    name: str
    meaning: str
    accepts: Callable[[], str]
    parse: Callable[[str], object | None]
    is_path: bool = False
    is_switch: bool = False

    @property
    def flag(self) -> str:
        """The flag that sets it."""
        return f"--{self.name.replace('_', '-')}"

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


# Those that `foothill suite` takes too.
DEVICE_OPTIONS = (
    Option(
        "chip",
        "the chip to emulate",
        lambda: "one of those that `foothill info --chips` lists, such as Ascend910B2, a3 or 310p",
        _parse_chip,
    ),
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
        lambda text: _parse_size(text, _MIN_MEMORY),
    ),
    _choice("races", "what a race between streams does", "error", "warn", "off"),
    _choice("limits", "what an op that the chip refuses does", "error", "warn", "off"),
    Option(
        "report",
        "where to write the portability report",
        lambda: "a file ending in .html, .json, .md or .sarif, in a place that can be written",
        _parse_report,
        is_path=True,
    ),
    _choice("driver", "what stands behind the device", "emulator", "cann"),
)
_ALLOW = Option(
    "allow",
    "a finding to silence, which may be given several times",
    lambda: "an op, a place or both, such as matmul, offload.py:88 or op=mul_,at=deepspeed",
    allowance.normalise,
)
_BASELINE = Option(
    "baseline",
    "findings to run on past, so that only new ones fail the run",
    lambda: "an existing JSON report",
    _parse_existing,
    is_path=True,
)
_CONFIG = Option(
    "config", "the file with [tool.foothill]", lambda: "an existing TOML file", _parse_existing
)
_DRY_OPTIONS = (
    Option(
        "dry",
        "allocate large tensors without computing them, and say whether the job fits",
        lambda: "1 or 0",
        _parse_switch,
        is_switch=True,
    ),
    Option(
        "dry_above",
        "the size from which a dry run does not compute a tensor",
        lambda: "a size of at least 1 byte, such as 1MiB or 64k",
        _parse_size,
    ),
    Option(
        "world_size",
        "the ranks that the one process of a dry run stands for",
        lambda: f"a whole number from 1 to {_MAX_WORLD_SIZE}",
        lambda text: _parse_count(text, 1),
    ),
    Option(
        "rank",
        "which of those ranks runs",
        lambda: "a whole number below --world-size",
        lambda text: _parse_count(text, 0),
    ),
)
OPTIONS = (*DEVICE_OPTIONS, *_DRY_OPTIONS, _ALLOW, _BASELINE, _CONFIG)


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
    allow: str | None = None
    baseline: str | None = None
    config: str | None = None
    dry: bool = False
    dry_above: int = 1 << 20
    world_size: int | None = None
    rank: int = 0

    @property
    def gathers_findings(self) -> bool:
        """Whether the run ends with something to do about its findings."""
        return self.report is not None or self.baseline is not None or self.dry

    @property
    def card_memory(self) -> int:
        """Bytes of memory on each card: `memory`, or else the chip's."""
        return self.memory or _chips()[self.chip].memory


def with_project_file(given: Mapping[str, object]) -> dict[str, object]:
    """Adds the nearest pyproject.toml as `config`, unless a file is named already.

    Only the start of a run looks for one, so a child in another folder gets the same options.
    """
    named = next(_from_user(_CONFIG, given), None)
    return {**given} if named else {**given, "config": project_file.nearest()}


def _from_user(option: Option, given: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """Where the option is set and to what: the flag first, then the variable."""
    if (raw := given.get(option.name)) is not None:
        yield option.flag, raw
    if text := os.environ.get(option.variable, "").strip():
        yield option.variable, text


def _from_file(path: Path) -> dict[str, tuple[str, object]]:
    """The same for each option in a project's file. Its paths start at its folder."""
    try:
        table = project_file.read(path)
    except (OSError, ValueError, RecursionError) as error:
        raise OptionError(f"cannot read {path}, which must be TOML in UTF-8: {error}") from None
    _refuse_unknown(table, [each for each in OPTIONS if each is not _CONFIG], f" in {path}")
    for option in OPTIONS:
        if option.is_path and isinstance(text := table.get(option.name), str):
            table[option.name] = str(path.parent / os.path.expanduser(text))  # noqa: PTH111
    return {name: (f"{name} in {path}", raw) for name, raw in table.items()}


def _refuse_unknown(names: Iterable[str], known: Iterable[Option], where: str = "") -> None:
    accepted = [option.name for option in known]
    if unknown := sorted(set(names) - set(accepted)):
        raise OptionError(
            f"there is no option {unknown[0]!r}{where}; the options are {', '.join(accepted)}"
        )


def _parsed(option: Option, source: str, raw: object) -> Any:
    text = allowance.as_text(raw) if option is _ALLOW else str(raw)
    if (value := option.parse(text.strip())) is None:
        shown = repr(raw)
        if len(shown) > _MAX_SHOWN_LENGTH:
            shown = f"{shown[:_MAX_SHOWN_LENGTH]}..."
        raise OptionError(f"{source} must be {option.accepts()}, but got {shown}")
    return value


def resolve(given: Mapping[str, object] | None = None) -> Options:
    """The options in `given`, then those in the environment, the `config` file, and the defaults.

    Allowances add up instead.
    """
    given = given or {}
    _refuse_unknown(given, OPTIONS)
    config = next(_from_user(_CONFIG, given), None)
    in_file = _from_file(Path(_parsed(_CONFIG, *config))) if config else {}
    values: dict[str, Any] = {}
    sources: dict[str, str] = {}
    for option in OPTIONS:
        settings = [*_from_user(option, given), *filter(None, [in_file.get(option.name)])]
        if option is _ALLOW:
            every = allowance.as_text([_parsed(option, *each) for each in settings])
            values[option.name] = allowance.normalise(every) or None
        elif settings:
            sources[option.name] = settings[0][0]
            values[option.name] = _parsed(option, *settings[0])
    if values.get("driver") == "cann":
        for check in _CHECKS:
            if values.setdefault(check, "off") != "off":
                raise OptionError(
                    f"{sources[check]} is {values[check]}, but that check needs the emulator. "
                    "With --driver cann, leave it out or set it to off."
                )
    if "baseline" in values:  # The run goes on, and is judged at its end.
        values |= {check: "warn" for check in _CHECKS if values.get(check) != "off"}
    _check_dry_run(values, sources, in_file)
    return Options(**values)


def _check_dry_run(
    values: dict[str, Any], sources: Mapping[str, str], in_file: Mapping[str, tuple[str, object]]
) -> None:
    """Refuses the dry run's options where they make no sense together."""
    if not values.get("dry"):
        for name in ("world_size", "rank"):
            # A project's file may describe the cluster for its dry runs, and serve other runs too.
            if values.pop(name, None) is not None and sources[name] != in_file.get(name, ("",))[0]:
                raise OptionError(f"{sources[name]} needs --dry: absent ranks compute nothing")
    elif values.get("driver") == "cann":
        raise OptionError(f"{sources['dry']} needs the emulator, and the driver is cann")
    elif values.get("rank", 0) >= values.get("world_size", 1):
        raise OptionError(
            f"{sources['rank']} is {values['rank']}, and needs a --world-size above that"
        )
