"""Reads files as people save them, and writes files that are whole or absent."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

from foothill._base.files import atomic_writer
from foothill._base.files import open_text as open_text
from foothill.suite import limits
from foothill.suite.errors import SuiteError, WriteError

FORMAT_VERSION = 1
# What reading valid JSON raises when it has another shape than expected.
SHAPE_ERRORS = (AttributeError, KeyError, OverflowError, TypeError, ValueError)


def read_text(path: Path, limit: int = limits.RESULTS_BYTES) -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32, with every line ending as `\\n`."""
    data = _read_bytes(path, limit)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SuiteError(f"{path}, line {line}: this is not UTF-8. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read_bytes(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as stream:
            # A pipe has no size, so the read is bounded too.
            if path.stat().st_size <= limit and len(data := stream.read(limit + 1)) <= limit:
                return data
    except OSError as error:
        raise SuiteError(f"cannot read {path}: {error.strerror}") from None
    raise SuiteError(f"{path} is larger than {limit >> 20} MiB, the limit for such a file")


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    """The value in `text`, or an error that names the file, the line and the likely mistake."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        problem, rest = error.msg, text[error.pos :]
        if rest.startswith(("//", "/*", "#")):
            problem = "it allows no comments"
        elif rest.startswith(("}", "]")) and text[: error.pos].rstrip().endswith(","):
            problem = "it allows no comma after the last entry"
        raise SuiteError(f"{path}, line {line}: this is not valid JSON: {problem}") from None
    except (RecursionError, ValueError):
        problem = "a value from here on is nested too deeply, or is too long a number"
        raise SuiteError(f"{path}, line {first_line}: {problem}") from None


def read_object(path: Path) -> dict[str, Any]:
    """The object in a JSON file, whose format version must be one that this release reads."""
    return _checked(parse_json(read_text(path), path), path, 1)


def read_lines(path: Path) -> Iterator[dict[str, Any]]:
    """The objects of a JSON Lines file."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            yield _checked(parse_json(line, path, number), path, number)


def _checked(value: object, path: Path, line: int) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise SuiteError(f"{path}, line {line}: expected a JSON object, in braces")
    check_version(value, path)
    return value


def check_version(value: Mapping[str, object], path: Path) -> None:
    """Refuses a later format. The vendor's files have no version, and are read as the first."""
    if (version := str(value.get("format_version", FORMAT_VERSION))) != str(FORMAT_VERSION):
        raise SuiteError(
            f"{path} has format version {version}, and this Foothill reads {FORMAT_VERSION}. "
            "Use a later Foothill."
        )


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns an OSError into a WriteError that names the file, as that of a full disk does not."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise WriteError(f"cannot write {path}: {error.strerror}") from None


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """A stream whose content takes the place of `path` only once it is whole."""
    with writing(path), atomic_writer(path) as stream:
        yield stream


def write_text(path: Path, text: str) -> None:
    """Replaces the file's content, all at once."""
    with replacing(path) as stream:
        stream.write(text)


def versioned(value: Mapping[str, object]) -> dict[str, object]:
    """A copy of `value` with the format version in it."""
    return {**value, "format_version": FORMAT_VERSION}


def write_object(path: Path, value: Mapping[str, object], *, indent: int | None = 2) -> None:
    """Writes a JSON object, with the format version."""
    write_text(path, json.dumps(versioned(value), indent=indent) + "\n")


def write_by_file(path: Path, cases: Mapping[str, list[Any]], render: Any = None) -> None:
    """Writes JSON Lines: totals, then each test file's cases. `render` makes a case into JSON."""
    header = {"total_file": len(cases), "total_cases": sum(map(len, cases.values()))}
    with replacing(path) as stream:
        print(json.dumps(versioned(header)), file=stream)
        for file in sorted(cases):
            row = {"file_path": file, "case_count": len(cases[file]), "cases": cases[file]}
            print(json.dumps(row, default=render), file=stream)


def append_to_github_file(variable: str, lines: Iterable[str]) -> None:
    """Appends to the file that GitHub Actions names in `variable`, if it does."""
    if name := os.environ.get(variable):
        with writing(Path(name)), open_text(Path(name), "a") as stream:
            stream.writelines(f"{line}\n" for line in lines)
