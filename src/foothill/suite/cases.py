"""Cases, shards and results, under the names that the vendor's files give them."""

from __future__ import annotations

import collections
import dataclasses
import math
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

DISTRIBUTED, REGULAR = KINDS = ("distributed", "regular")
_PREFIXES = {DISTRIBUTED: "dist", REGULAR: "reg", "custom": "custom", "junit": "junit"}

# Each status, and the key under which it is counted.
COUNT_KEYS = {
    "passed": "passed",
    "failed": "failed",
    "error": "errors",
    "timeout": "timeout",
    "skipped": "skipped",
}
BAD = ("failed", "error", "timeout")
NOT_EXECUTED = "not_executed"
BOUNDARY = r"::|/|\["  # In an id, what follows a folder, a file, a class or a function.


def normal_path(text: str) -> str:
    """`test/<path below the test folder>`, however the path was typed."""
    path = posixpath.normpath(text.strip().replace("\\", "/").strip("/"))
    if path in (".", "test"):
        return "test"
    return path if path.startswith("test/") else f"test/{path}"


def kind_of(file: str) -> str:
    """Whether a test file is distributed or regular, which its folder decides."""
    return DISTRIBUTED if file.startswith("test/distributed/") else REGULAR


def normal_name(name: str, device: str) -> str:
    """`Class::test[parameters]`, with a class that ends in PRIVATEUSE1 named after the device.

    PyTorch calls a file's first generated class `…PRIVATEUSE1`, and later ones `…NPU`. The names
    of test functions and their parameters are the user's, and stay as they are.
    """
    if "PRIVATEUSE1" not in name:
        return name
    path, bracket, parameters = name.partition("[")
    # The last part is a class too where a pattern or an expected failure names a whole class.
    ends_in_test = bracket or re.fullmatch(r"test\w*", path.rpartition("::")[2])
    suffix = "PRIVATEUSE1(?=::)" if ends_in_test else "PRIVATEUSE1(?=::|$)"
    return re.sub(suffix, device.upper(), path) + bracket + parameters


def normal_id(nodeid: str, device: str) -> str:
    """`normal_name` for a whole id or a pattern, whose file may have brackets of its own."""
    file, separator, name = nodeid.partition(".py::")
    return file + separator + normal_name(name, device) if separator else normal_name(file, device)


class Case(NamedTuple):
    """One test: its file, and its name within that file."""

    file: str
    name: str  # `Class::test`, or empty for a file that did not import.

    @property
    def nodeid(self) -> str:
        """pytest's id of the case: `test/file.py::Class::test`."""
        return f"{self.file}::{self.name}" if self.name else self.file

    @classmethod
    def parse(cls, nodeid: str) -> Case:
        """The case that an id names, however its path was typed."""
        file, separator, name = nodeid.partition(".py::")
        if not separator:
            file, _, name = nodeid.partition("::")
        return cls(normal_path(f"{file}.py" if separator else file), name)


def matcher(pattern: str, device: str) -> Callable[[str], object]:
    """Matches a case's id, or what is below a folder, file, class or function. `*` is any text."""
    whole = normal_id(Case.parse(pattern).nodeid, device)
    *parts, last = whole.split("*")
    ending = re.compile(rf"{re.escape(last)}(?:\Z|{BOUNDARY})")

    def matches(nodeid: str) -> object:
        if not parts:
            return ending.match(nodeid)
        # Part by part: one regular expression would backtrack without end over many stars.
        position = 0
        for part in parts:
            if (position := nodeid.find(part, position)) < 0:
                return None
            position += len(part)
        return nodeid.startswith(parts[0]) and ending.search(nodeid, position)

    return matches


class Shard(NamedTuple):
    """A part of the cases that one machine runs. It prints as `reg-1` or `dist-2`."""

    kind: str
    number: int

    def __str__(self) -> str:
        return f"{_PREFIXES[self.kind]}-{self.number}"

    @classmethod
    def parse(cls, text: str) -> Shard | None:
        """The shard that `reg-1`, `dist-2` or a bare number names, or None."""
        prefix, _, number = text.strip().rpartition("-")
        kinds = {prefix: kind for kind, prefix in _PREFIXES.items()} | {"": REGULAR}
        valid = prefix in kinds and re.fullmatch("[0-9]{1,9}", number)
        return cls(kinds[prefix], int(number)) if valid else None

    def file_name(self, part: str) -> str:
        """The name of one of this shard's result files, such as `shard_reg-1_cases.json`."""
        return f"shard_{self}_{part}"


@dataclasses.dataclass(slots=True)
class Result:
    """How one case ended. The fields are the keys of the result files."""

    nodeid: str
    status: str
    duration: float = 0.0
    returncode: int | None = 0
    message: str = ""
    command: str = ""
    file: str = ""
    case_idx: int = 0
    device_ops: int | None = None  # None where they could not be counted.
    expected_failure: str = ""  # The reason, if the case was expected to fail.
    unexpected_pass: bool = False
    rerun: bool = False  # It failed after other cases, and not in a fresh process.

    @property
    def is_bad(self) -> bool:
        """Whether it failed, had an error or timed out."""
        return self.status in BAD

    @property
    def missed_the_device(self) -> bool:
        """Whether it passed without running any op on the device."""
        return self.status == "passed" and self.device_ops == 0 and not self.expected_failure

    def record(self) -> dict[str, Any]:
        """The result as it is written to JSON."""
        return {name: getattr(self, name) for name in _FIELDS}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Result:
        """The result in a JSON object. Raises KeyError, TypeError or ValueError if it is none."""
        result = cls(**{name: record[name] for name in _FIELDS if record.get(name) is not None})
        case = Case.parse(str(result.nodeid))
        result.nodeid, result.file, result.message = case.nodeid, case.file, str(result.message)
        result.duration, result.expected_failure = (
            seconds(result.duration),
            str(result.expected_failure),
        )
        if result.status not in COUNT_KEYS and result.status != NOT_EXECUTED:
            result.status, result.message = "error", f"unknown status {result.status!r}"
        return result


_FIELDS = tuple(field.name for field in dataclasses.fields(Result))


def seconds(value: Any) -> float:
    """A duration from a file, with 0 for one that is absent, negative or not finite."""
    number = float(value or 0)
    return number if math.isfinite(number) and number > 0 else 0.0


def count(results: Iterable[Result]) -> dict[str, int]:
    """The number of results of each status, and their total."""
    statuses = collections.Counter(result.status for result in results)
    counts = {key: statuses[status] for status, key in COUNT_KEYS.items()}
    return {"total": sum(counts.values()), **counts}


def bad_count(counts: Mapping[str, int]) -> int:
    """How many of the counted cases failed, had an error or timed out."""
    return sum(counts[COUNT_KEYS[status]] for status in BAD)
