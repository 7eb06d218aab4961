"""Groups failures whose messages differ only in numbers, addresses and paths."""

from __future__ import annotations

import functools
import re

from foothill.suite import text
from foothill.suite.cases import Result

_VARIABLE_PARTS = (
    (re.compile(r"0x[0-9a-fA-F]+"), "0x…"),
    (re.compile(r"(?<![\w.])/[\w.+-]+(?:/[\w.+-]+)+"), "/…"),
    # An error code stays, and so does the number in `float64`.
    (re.compile(r"(?<![\w.])(?<!code )(?<!code is )-?\d+(?:\.\d+)?(?:e[+-]?\d+)?(?!\w)"), "N"),
    (re.compile(r"N\.?(?:, +N\.?)+"), "N, …"),
    (re.compile(r"(?<=^Unexpected pass)\..*"), ""),
)


def of(result: Result) -> str:
    """The cause of a failure: its message's first line, without numbers, addresses and paths."""
    return _of_message(result.message) or f"{result.status}, with no message"


@functools.lru_cache(maxsize=4096)
def _of_message(message: str) -> str:
    cause = text.one_line(message.strip().partition("\n")[0], 400)
    for pattern, placeholder in _VARIABLE_PARTS:
        cause = pattern.sub(placeholder, cause)
    return text.shortened(cause, 200)
