"""Gathers the journals of a run, and writes the report.

`foothill run` does this, or else the first process that has the device.
"""

from __future__ import annotations

import atexit
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from foothill._base.files import atomic_writer
from foothill._base.options import OptionError, Options

JOURNALS = "FOOTHILL_JOURNALS"
# A process that cannot write its journal deletes this file, which works on a full disk too.
_COMPLETE = "complete"


class Collection:
    """Makes a folder for the journals of this process and of its later children."""

    def __init__(self, options: Options, command: Sequence[str]) -> None:
        assert options.report is not None
        self._options, self._command, self._path = options, list(command), Path(options.report)
        try:
            self._folder = Path(tempfile.mkdtemp(prefix="foothill-journals-"))
            (self._folder / _COMPLETE).touch()
        except OSError as error:
            raise OptionError(f"--report needs room in TMPDIR: {error}") from None
        self._process = os.getpid()
        os.environ[JOURNALS] = str(self._folder)

    def finish(self, exit_code: int | None = None) -> bool:
        """Writes the report, or else prints it. True if it is whole and in its file."""
        if os.getpid() != self._process:  # A forked child inherits the exit handlers.
            return True
        from foothill.report import journals, pages, summary

        records = journals.read(self._folder)
        complete = (self._folder / _COMPLETE).exists()
        report = summary.summarise(records, self._options, self._command, exit_code, complete)
        shutil.rmtree(self._folder, ignore_errors=True)
        try:
            with atomic_writer(self._path) as stream:
                stream.write(pages.render(report, self._path.suffix.lower()))
        except OSError as error:
            print(pages.render(report, ".md"), file=sys.stderr)
            print(f"foothill: cannot write {self._path}: {error.strerror}", file=sys.stderr)
            return False
        counts = ", ".join(f"{key} {len(report[key])}" for key, *_ in pages.SECTIONS)
        if unjudged := sum(calls["count"] for calls in report["unjudged"]):
            counts += f", unjudged calls {unjudged}"
        print(f"foothill: wrote {self._path} ({counts})", file=sys.stderr)
        return complete


def journal_folder(options: Options) -> str:
    """Where this process writes. If nobody gathers journals yet, it will when it exits."""
    if options.report is None:
        return ""
    if not os.environ.get(JOURNALS):
        atexit.register(Collection(options, sys.orig_argv).finish)
    return os.environ[JOURNALS]
