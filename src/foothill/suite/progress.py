"""What the commands print: a live bar on a terminal, and plain lines elsewhere."""

from __future__ import annotations

import collections
import sys
import time
from typing import Any

from foothill.suite import text

_SECONDS_BETWEEN_LINES = 30
_COLOURS = {"passed": "green", "imported": "green", "skipped": "yellow"}


def say(line: str) -> None:
    """Prints a line, with control characters spelled out."""
    print(text.printable(line), flush=True)


def warn(problem: str) -> None:
    """Prints a problem on standard error."""
    print(text.printable(f"foothill suite: {problem}"), file=sys.stderr, flush=True)


class Progress:
    """Counts finished work by status. Not thread-safe."""

    def __init__(self, title: str, total: int) -> None:
        self._title, self._total = title, total
        self._counts: collections.Counter[str] = collections.Counter()
        self._last_line = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Progress:
        if sys.stdout.isatty():
            from rich import progress

            self._bar = progress.Progress(
                progress.TextColumn(self._title),
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                progress.TextColumn("{task.description}"),
                progress.TimeElapsedColumn(),
                progress.TimeRemainingColumn(),
                refresh_per_second=4,
                transient=True,
            )
            self._task = self._bar.add_task("", total=self._total)
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def advance(self, status: str, news: str | None = None) -> None:
        """Counts one more, and prints `news` if there is any."""
        self._counts[status] += 1
        if news is not None:
            self._print(status, text.one_line(news, 500))
        if self._bar is not None:
            parts = (f"[{_colour(name)}]{n} {name}[/]" for name, n in self._counts.items())
            self._bar.update(self._task, advance=1, description=" ".join(parts))
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            tally = ", ".join(f"{n} {name}" for name, n in self._counts.items())
            say(f"{self._title}: {self._counts.total()} of {self._total}: {tally}")

    def _print(self, status: str, news: str) -> None:
        label = f"{status.upper():8}"
        if self._bar is None:
            say(f"{label} {news}")
        else:
            from rich.text import Text

            self._bar.console.print(Text.assemble((label, _colour(status)), " ", news))


def _colour(status: str) -> str:
    return _COLOURS.get(status, "red")
