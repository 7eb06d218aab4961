"""Groups failures whose messages differ only in their particulars."""

from __future__ import annotations

import functools
import re

from foothill.suite import text
from foothill.suite.cases import Result

_PARTICULARS = (
    (re.compile(r"0x[0-9a-fA-F]+"), "0x…"),
    (re.compile(r"(?<![\w.])/[\w.+-]+(?:/[\w.+-]+)+"), "/…"),
    # An error code is no particular, and neither is the number in `float64`.
    (re.compile(r"(?<![\w.])(?<!code )(?<!code is )-?\d+(?:\.\d+)?(?:e[+-]?\d+)?(?!\w)"), "N"),
    (re.compile(r"N\.?(?:, +N\.?)+"), "N, …"),
    (re.compile(r"(?<=^Unexpected pass)\..*"), ""),
)


def of(result: Result) -> str:
    return _of_message(result.message) or f"{result.status}, with no message"


@functools.lru_cache(maxsize=4096)
def _of_message(message: str) -> str:
    cause = text.one_line(message.strip().partition("\n")[0], 400)
    for particular, general in _PARTICULARS:
        cause = particular.sub(general, cause)
    return text.shortened(cause, 200)
