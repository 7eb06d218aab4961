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
    """Spells out control characters, which XML cannot hold and a terminal would obey."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], _COLOUR.sub("", text))


def one_line(text: str, limit: int = 300) -> str:
    """The text on one printable line of at most `limit` characters."""
    return shortened(printable(" ".join(text[: 4 * limit].split())), limit)


def shortened(text: str, limit: int) -> str:
    """At most `limit` characters, with an ellipsis where the text was cut."""
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def without_framework(trace: str) -> str:
    """A stack trace without the frames of pytest and the suite, which every case has."""
    return _FRAMEWORK.sub("", trace)


def markdown(text: str) -> str:
    """The text on one line, escaped so that Markdown shows it as it is."""
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text)).translate(_ENTITIES)


def file_name(text: str) -> str:
    """A short name that any file system and shell takes, made from the text."""
    return re.sub(r"[^A-Za-z0-9-]+", "_", text).strip("_-")[:_LONGEST_NAME] or "unnamed"


def duration(seconds: float) -> str:
    """A time for people to read, such as `3 min 10 s`."""
    if seconds < 60:
        return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def counted(number: int, noun: str) -> str:
    """A number with its noun, such as `1 case` or `2,000 cases`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
