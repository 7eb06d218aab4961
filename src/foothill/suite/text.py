"""Keeps a test's name or output as text, wherever it is written."""

from __future__ import annotations

import re

_LONGEST_NAME = 200
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
# An underscore inside a word means nothing to Markdown, and is left readable.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_FRAMEWORK = re.compile(
    r'^  File "(?:[^"\n]*/(?:_pytest|pluggy|unittest|importlib|foothill/suite/(?:worker|retarget))/'
    r"|<frozen ).*\n(?:    .*\n)*|^Extension modules: .*\n",
    re.MULTILINE,
)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def printable(text: str) -> str:
    """With control characters spelled out. XML cannot hold them, and a terminal obeys them."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], _COLOUR.sub("", text))


def one_line(text: str, limit: int = 300) -> str:
    return shortened(printable(" ".join(text[: 4 * limit].split())), limit)


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def without_framework(trace: str) -> str:
    """A stack without the frames that every case has."""
    return _FRAMEWORK.sub("", trace)


def markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text)).translate(_ENTITIES)


def file_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9-]+", "_", text).strip("_-")[:_LONGEST_NAME] or "unnamed"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
