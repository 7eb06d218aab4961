"""Turns pytest's reports on a case into one status, a message and a traceback."""

from __future__ import annotations

import re
from collections.abc import Sequence
from traceback import format_exception

import pytest

from foothill.suite import text
from foothill.suite.channel import Message

_LONGEST_MESSAGE = 2000
_LONGEST_TRACEBACK = 100_000
_ADVICE = "\nTo execute this test, run"
_UNEXPECTED_PASS = ("[XPASS(strict)]", "Unexpected success", "Failed: Unexpected success")

Report = pytest.TestReport | pytest.CollectReport


def of_case(reports: Sequence[pytest.TestReport]) -> Message:
    """The outcome of a case, from the reports on its setup, call and teardown."""
    if failures := [report for report in reports if report.failed]:
        first = failures[0]
        return {
            "status": "failed" if first.when == "call" else "error",
            "message": message(first),
            "unexpected_pass": message(first).startswith(_UNEXPECTED_PASS),
            "traceback": traceback(failures),
        }
    for report in reports:
        if hasattr(report, "context"):  # A subtest, which says nothing about the rest.
            continue
        if hasattr(report, "wasxfail"):
            reason = report.wasxfail or "marked so in the test"
            if report.passed:
                return {"status": "passed", "unexpected_pass": True, "message": reason}
            return {"status": "passed", "expected_failure": reason}
        if report.skipped:
            return {"status": "skipped", "message": message(report)}
    return {"status": "passed"}


def of_uncaught(error: BaseException) -> Message:
    """The message and traceback of an exception that pytest let through."""
    return {
        "message": text.shortened(f"{type(error).__name__}: {error}", _LONGEST_MESSAGE),
        "traceback": text.without_framework("".join(format_exception(error))),
    }


def message(report: Report) -> str:
    """The message of the error, or the reason for a skip."""
    if isinstance(report.longrepr, tuple):
        words = report.longrepr[2].removeprefix("Skipped: ")
    elif (crash := getattr(report.longrepr, "reprcrash", None)) is not None:
        words = crash.message
    else:
        whole = report.longreprtext
        marked = re.findall(r"^E +(.*)", whole, re.MULTILINE)
        words = marked[-1] if marked else getattr(report.longrepr, "errorstring", whole)
    # PyTorch adds a command that knows nothing of the device. The log still has it.
    return text.shortened(words.partition(_ADVICE)[0].strip(), _LONGEST_MESSAGE)


def traceback(reports: Sequence[Report]) -> str:
    """The tracebacks of these reports, with the output that pytest attached to them."""
    parts = []
    for report in reports:
        parts.append(text.without_framework(report.longreprtext))
        parts += [f"{title}:\n{content}" for title, content in report.sections]
    return text.shortened("\n".join(parts), _LONGEST_TRACEBACK)
