"""Silencing one known finding, so that nobody has to turn the checks off for it."""

from __future__ import annotations

import importlib
import os
import re

# Version 0.1.0 gave these ops other names in its findings, which programs may still allow.
_FORMER_NAMES = {"_npu_apply_adam_": "npu_apply_adam", "_npu_apply_adam_w_": "npu_apply_adam_w"}


class Allowance:
    """Silences matching findings, until `remove` or the end of its `with` block."""

    def __init__(self, op: str, path: str, line: int | None) -> None:
        importlib.import_module("torch")  # The compiled part needs its libraries.
        from foothill import _C

        self._id = _C.allow(op, path, line)

    def remove(self) -> None:
        """Reports the matching findings again."""
        from foothill import _C

        _C.disallow(self._id)

    def __enter__(self) -> Allowance:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def allow(*, op: str | None = None, at: str | os.PathLike[str] | None = None) -> Allowance:
    """Silences, in this process, each finding with an access that matches all that is given.

    `op` is a name from the report, with or without its namespace. `at` is a file, a `file:line` or
    a folder, by any whole part of its path: "offload.py:88", "deepspeed".
    """
    return Allowance(*_checked(op, at))


def _checked(op: object, at: str | os.PathLike[str] | None) -> tuple[str, str, int | None]:
    if not (op is None or isinstance(op, str)):
        raise TypeError(f"op must be a name such as 'aten::mul_', but got {op!r}")
    place = re.fullmatch(r"(.*?)(?::(\d{1,9}))?", os.fspath(at or "").strip(), re.DOTALL)
    assert place is not None  # The pattern matches any text.
    path = place[1].replace("\\", "/").removeprefix("./").strip("/")
    path = path.encode(errors="replace").decode()  # As findings spell a name that is not UTF-8.
    name = (op or "").strip()
    name = _FORMER_NAMES.get(name.removeprefix("npu::"), name)
    if not path and (at is not None or not name):
        raise ValueError(
            "foothill.allow needs an op, a place or both, such as at='offload.py:88'. "
            "To silence every race, use --races off."
        )
    return name, path, int(place[2]) if place[2] else None


def as_text(value: object) -> str:
    """The option `allow` as its variable spells it, from a list, a table of op and at, or text.

    Anything else gives "=", which `normalise` refuses.
    """
    if isinstance(value, list | tuple):
        return ";".join(map(as_text, value))
    if isinstance(value, dict):
        return ",".join(f"{key}={each}" for key, each in value.items()) or "="
    return value if isinstance(value, str) else "="


def normalise(text: str) -> str | None:
    """The option `allow` without repeats, or None if one of its allowances is bad."""
    entries = dict.fromkeys(entry.strip() for entry in text.split(";") if entry.strip())
    try:
        for entry in entries:
            _parse(entry)
    except ValueError:
        return None
    return ";".join(entries)


def allow_all(text: str) -> list[Allowance]:
    """Puts the allowances of the option `allow` in force."""
    return [Allowance(*each) for entry in filter(None, text.split(";")) for each in _parse(entry)]


def _parse(entry: str) -> list[tuple[str, str, int | None]]:
    if "=" not in entry:  # A bare word may be an op or a folder.
        return [_checked(entry, None), _checked(None, entry)]
    parts = [part.partition("=") for part in re.split(r",(?=\s*\w+\s*=)", entry)]
    given = {key.strip(): value.strip() for key, _, value in parts}
    if len(given) < len(parts) or not set(given) <= {"op", "at"} or not all(given.values()):
        raise ValueError(entry)
    return [_checked(given.get("op"), given.get("at"))]
