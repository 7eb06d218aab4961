"""JUnit XML: written for each case, and read from any tool."""

from __future__ import annotations

import contextlib
import io
import json
import re
from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from foothill.suite import cases, text
from foothill.suite.cases import Case, Result
from foothill.suite.errors import SuiteError

_TAGS = {"failed": "failure", "error": "error", "timeout": "error", "skipped": "skipped"}
_SEVERITY = ("skipped", "passed", "failed", "error", "timeout")
_LONGEST_TEXT = 20_000
# What Java declares on a Japanese Windows. Python knows this name from 3.13 on.
_CODECS = {"windows-31j": "cp932"}


def document(case: Case, result: Result, log: str) -> str:
    """The JUnit XML of one case. A failure's element holds the end of `log`."""

    def quoted(value: object) -> str:
        return quoteattr(text.printable(str(value)))

    path, bracket, parameters = case.name.partition("[")
    *classes, name = path.split("::")
    classname = ".".join([case.file.removesuffix(".py").replace("/", "."), *classes])
    tag, inside = _TAGS.get(result.status), ""
    if tag is not None:
        body = escape(text.printable(log[-_LONGEST_TEXT:])) if result.is_bad else ""
        inside = f'<{tag} type="{result.status}" message={quoted(result.message)}>{body}</{tag}>'
    properties = "".join(
        f'<property name="{key}" value={quoted(value)}/>'
        for key, value in (("nodeid", case.nodeid), ("device_ops", result.device_ops))
        if value is not None
    )
    time = f'time="{result.duration:.4f}"'
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n'
        f'<testsuites><testsuite name={quoted(case.file)} tests="1" {time} '
        f'failures="{tag == "failure":d}" errors="{tag == "error":d}" '
        f'skipped="{tag == "skipped":d}">'
        f"<testcase classname={quoted(classname)} name={quoted(name + bracket + parameters)} "
        f"file={quoted(case.file)} {time}><properties>{properties}</properties>{inside}"
        "</testcase></testsuite></testsuites>\n"
    )


def read(
    paths: list[Path], on_unreadable: Callable[[str], None] | None = None
) -> tuple[list[Result], dict[str, str]]:
    """The cases, and the text of each failure.

    What is wrong with a broken file goes to `on_unreadable`. Without one, the file counts as a
    case with an error.
    """
    results: dict[str, Result] = {}
    logs: dict[str, str] = {}
    for path in paths:
        try:
            _read_file(path, results, logs)
        except (ElementTree.ParseError, OSError, ValueError) as error:
            file, problem = cases.normal_path(path.name), f"{path} is broken: {error}"
            if on_unreadable is None:
                results[file] = Result(file, "error", message=problem, file=file)
            else:
                on_unreadable(problem)
    for index, result in enumerate(results.values(), 1):
        result.case_idx = index
    return list(results.values()), logs


def _as_text(stream: io.BufferedReader, path: Path) -> io.TextIOWrapper:
    """Has Python's codecs decode the XML, since the parser's own lack GBK and its like."""
    start = stream.peek()
    encoding: str = json.detect_encoding(start)
    if encoding == "utf-8":  # There is no byte-order mark, so the declaration decides.
        encoding = _declared_encoding(start) or encoding
    try:
        return io.TextIOWrapper(stream, _CODECS.get(encoding.lower(), encoding), newline="")
    except LookupError:
        raise SuiteError(
            f"{path} declares the encoding {encoding!r}, which is unknown. Put the name of the one "
            "that it was saved in, such as GBK or windows-1252, in its first line."
        ) from None


def _declared_encoding(start: bytes) -> str | None:
    declared: list[str | None] = [None]
    parser = expat.ParserCreate("iso-8859-1")  # In which any bytes are valid.
    parser.XmlDeclHandler = lambda version, encoding, standalone: declared.append(encoding)
    with contextlib.suppress(expat.ExpatError):  # The real parse will report it.
        parser.Parse(start.partition(b">")[0] + b">")
    return declared[-1]


def _read_file(path: Path, results: dict[str, Result], logs: dict[str, str]) -> None:
    with path.open("rb") as raw, _as_text(raw, path) as stream:
        events = ElementTree.iterparse(stream, ("start", "end"))
        if next(events)[1].tag not in ("testsuite", "testsuites"):
            return
        for event, element in events:
            if event == "end" and element.tag == "testcase":
                result, log = _result(element, path)
                element.clear()
                # A case stands twice if its teardown failed too. The worse one counts.
                rank, earlier = _SEVERITY.index, results.get(result.nodeid)
                if earlier is None or rank(result.status) > rank(earlier.status):
                    results[result.nodeid] = result
                    if result.is_bad:
                        logs[result.nodeid] = log[-_LONGEST_TEXT:]


def _result(element: ElementTree.Element, path: Path) -> tuple[Result, str]:
    properties = {each.get("name"): each.get("value", "") for each in element.iter("property")}
    case = Case.parse(properties["nodeid"]) if "nodeid" in properties else _case(element, path)
    time = element.get("time", "")
    duration = cases.seconds(time.replace(",", "" if "." in time else "."))
    result = Result(case.nodeid, "passed", duration, file=case.file)
    if properties.get("device_ops", "").isdecimal():
        result.device_ops = int(properties["device_ops"])
    for tag, status in (("error", "error"), ("failure", "failed"), ("skipped", "skipped")):
        if (child := element.find(tag)) is not None:
            log = child.text or ""
            message = child.get("message") or log.strip().rpartition("\n")[2]
            result.status = "timeout" if child.get("type") == "timeout" else status
            result.message, result.returncode = text.shortened(message, 2000), int(result.is_bad)
            if child.get("type") == "pytest.xfail":
                result.status, result.expected_failure = (
                    "passed",
                    message or "marked so in the test",
                )
            return result, log
    return result, ""


def _case(element: ElementTree.Element, path: Path) -> Case:
    """The case that pytest wrote as `folder.module.Class`. Only a capital marks the class."""
    parts = [part for part in element.get("classname", "").split(".") if part]
    first_class = next((i for i, part in enumerate(parts) if re.match("[A-Z]", part)), len(parts))
    module = "/".join(parts[:first_class])
    file = element.get("file") or (f"{module}.py" if module else path.name)
    return Case(cases.normal_path(file), "::".join([*parts[first_class:], element.get("name", "")]))
