"""Gathers the journals of a run, writes the report, and compares it with the baseline.

`foothill run` does this, or else the first process that has the device.
"""

from __future__ import annotations

import atexit
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foothill._base.files import atomic_writer
from foothill._base.options import OptionError, Options

if TYPE_CHECKING:
    from foothill.report.baseline import Baseline

JOURNALS = "FOOTHILL_JOURNALS"
# A process that cannot write its journal deletes this file, which works on a full disk too.
_COMPLETE = "complete"


class Collection:
    """Makes a folder for the journals of this process and of its later children."""

    def __init__(self, options: Options, command: Sequence[str]) -> None:
        self._options, self._command = options, list(command)
        self._baseline = _baseline(options)  # Now, so that a long run cannot fail on it at its end.
        try:
            self._folder = Path(tempfile.mkdtemp(prefix="foothill-journals-"))
            (self._folder / _COMPLETE).touch()
        except OSError as error:
            user = "--report" if options.report else "gathering findings"
            raise OptionError(f"{user} needs room in TMPDIR: {error}") from None
        self._process = os.getpid()
        os.environ[JOURNALS] = str(self._folder)
        if options.dry:
            from foothill.report import sizing

            print(sizing.notice(options), file=sys.stderr, flush=True)

    def finish(self, exit_code: int | None = None) -> bool:
        """Writes the report, and prints any new fault. False if the run should fail for either."""
        if os.getpid() != self._process:  # A forked child inherits the exit handlers.
            return True
        if not self._options.gathers_findings:
            shutil.rmtree(self._folder, ignore_errors=True)
            return True
        report = _gather(self._folder, self._options, self._command, exit_code, self._baseline)
        shutil.rmtree(self._folder, ignore_errors=True)
        if self._options.dry:
            from foothill.report import sizing

            print(*sizing.lines(report), sep="\n", file=sys.stderr)
        written = self._options.report is None or _write(report, Path(self._options.report))
        nothing_new = self._baseline is None or _print_new_faults(report, self._options.baseline)
        return written and nothing_new and report["complete"]

    def finish_at_exit(self) -> None:
        """The same as an exit handler. Only a baseline makes it change the exit code."""
        if not self.finish() and self._baseline is not None:
            from foothill import _machine

            _machine.fail_at_exit()


def journal_folder(options: Options, *, always: bool = False) -> str:
    """Where this process writes, if anywhere.

    If findings are wanted, by the options or `always`, and nobody gathers them yet, this process
    will when it exits.
    """
    if (always or options.gathers_findings) and not os.environ.get(JOURNALS):
        atexit.register(Collection(options, sys.orig_argv).finish_at_exit)
    return os.environ.get(JOURNALS, "")


def so_far(options: Options) -> dict[str, Any]:
    """The report of the run that this process is part of, up to now."""
    return _gather(Path(os.environ[JOURNALS]), options, sys.orig_argv, None, _baseline(options))


def _baseline(options: Options) -> Baseline | None:
    if options.baseline is None:
        return None
    from foothill.report.baseline import Baseline

    return Baseline(Path(options.baseline))


def _gather(
    folder: Path,
    options: Options,
    command: Sequence[str],
    exit_code: int | None,
    baseline: Baseline | None,
) -> dict[str, Any]:
    from foothill.report import journals, sizing, summary

    complete = (folder / _COMPLETE).exists()
    report = summary.summarise(journals.read(folder), options, command, exit_code, complete)
    if options.dry:
        report["dry"] = sizing.summarise(folder, options, report)
    if baseline is not None:
        baseline.mark_new(report)
    return report


def _write(report: Mapping[str, Any], path: Path) -> bool:
    """Writes the report, or else prints it and returns False."""
    from foothill.report import pages

    try:
        with atomic_writer(path) as stream:
            stream.write(pages.render(report, path.suffix.lower()))
    except OSError as error:
        print(pages.render(report, ".md"), file=sys.stderr)
        print(f"foothill: cannot write {path}: {error.strerror}", file=sys.stderr)
        return False
    counts = ", ".join(f"{key} {len(report[key])}" for key, *_ in pages.SECTIONS if key in report)
    if unjudged := sum(calls["count"] for calls in report["unjudged"]):
        counts += f", unjudged calls {unjudged}"
    print(f"foothill: wrote {path} ({counts})", file=sys.stderr)
    return True


def _print_new_faults(report: Mapping[str, Any], baseline: str | None) -> bool:
    """True if there is none."""
    from foothill.report import terminal

    lines = terminal.new_faults(report)
    headline = f"foothill: refusals and races that are not in {baseline}: {len(lines)}"
    print(headline, *lines, sep="\n", file=sys.stderr)
    return not lines
