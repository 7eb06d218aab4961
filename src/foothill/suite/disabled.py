"""The list of disabled cases: `"test_name (__main__.Class)": ["reason", ["platform"]]`."""

from __future__ import annotations

import collections
import re
import reprlib
from pathlib import Path

from foothill import _machine
from foothill.suite import config

_KEY = re.compile(r"(.*\S)\s+\((?:[^()\s]*\.)?([^.()\s]+)\)")
_DTYPE = r"bool|u?int\d+|b?float\d+|complex\d+"
# PyTorch's tags for machines and modes that are not this one. It discards tags that it lacks.
_OTHER_PLATFORMS = {"mac", "macos", "win", "windows", "rocm", "xpu", "asan", "slow"}
_OTHER_PLATFORMS |= {"dynamo", "dynamo_wrapped", "inductor"}


class Disabled:
    """The entries of the list that apply to this device and chip."""

    def __init__(self, path: Path | None, device: str, chip: str) -> None:
        self._device = device
        self._suffix = re.compile(rf"(?:_(?:cpu|cuda|{re.escape(device)}))?_(?:{_DTYPE})$")
        self._by_method: dict[str, list[tuple[str, str]]] = collections.defaultdict(list)
        self.malformed: list[str] = []
        entries = config.read_entries(path) if path else []
        self.count = len(entries)
        for entry in entries:
            reason, tags = _reason_and_tags(entry)
            if not (match := _KEY.fullmatch(entry.key.strip())):
                self.malformed.append(str(entry.error(f"{entry.key!r} is not `test (Class)`")))
            elif _applies(tags, device, chip):
                self._by_method[match[1]].append((self._normal(match[2]), reason))

    def _normal(self, class_name: str) -> str:
        return class_name.replace("PRIVATEUSE1", self._device.upper())

    def reason(self, class_name: str, method: str) -> str | None:
        """Why the case is disabled, or None if it is not."""
        for name in (method, self._suffix.sub("", method)):
            for prefix, reason in self._by_method.get(name, ()):
                if self._normal(class_name).startswith(prefix):
                    return f"Disabled: {reason}" if reason else "Disabled"
        return None


def _reason_and_tags(entry: config.Entry) -> tuple[str, set[str]]:
    match entry.value:
        case str(reason) | [str(reason)]:
            return reason, set()
        case [str(reason), list(tags)]:
            return reason, {tag for tag in tags if isinstance(tag, str)}
    raise entry.error(f'expected ["reason", ["platform"]], but got {reprlib.repr(entry.value)}')


def _applies(tags: set[str], device: str, chip: str) -> bool:
    first_generation = _machine.find_chip(chip).family.name == "Ascend910A"
    if ("A2" if first_generation else "910A") in tags:
        return False
    return bool(tags & {"linux", device}) or not tags & _OTHER_PLATFORMS
