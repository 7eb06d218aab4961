"""The `foothill suite` command."""

from __future__ import annotations

import argparse
import importlib.util
import os
import signal
import sys
from collections.abc import Sequence

from foothill._base.options import OptionError
from foothill.suite import arguments, progress
from foothill.suite.errors import SuiteError, WriteError

_NEEDED = ("jinja2", "yaml")
_NEEDED_FOR_TESTS = (*_NEEDED, "expecttest", "numpy", "psutil", "pytest", "rich")
_FAILURES, _BAD_INPUT, _INTERRUPTED = 1, 2, 130
_COMMANDS = {
    "check": ("check", "check"),
    "prepare": ("prepare", "prepare"),
    "device": ("job", "check_device"),
    "discover": ("collect", "discover"),
    "collect": ("collect", "collect"),
    "run": ("run", "run"),
    "report": ("report.command", "report"),
}


def main(argv: Sequence[str]) -> int:
    """Runs the command that `argv` gives, and returns its exit code."""
    parsed = arguments.parser().parse_args(argv)
    needed = _NEEDED_FOR_TESTS if "import_timeout" in parsed else _NEEDED
    if missing := [name for name in needed if importlib.util.find_spec(name) is None]:
        progress.warn(
            f"{', '.join(missing)} cannot be imported. Run: pip install 'foothill[suite]'"
        )
        return _BAD_INPUT
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    hint = " The same command with --resume runs what is left." if "resume" in parsed else ""
    try:
        passed = _run(parsed)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _FAILURES
    except WriteError as error:
        progress.warn(f"{error}.{hint}")
        return _BAD_INPUT
    except (SuiteError, OptionError, OSError) as error:
        progress.warn(str(error))
        return _BAD_INPUT
    except KeyboardInterrupt:
        progress.warn(f"interrupted.{hint}")
        return _INTERRUPTED
    return 0 if passed or parsed.exit_zero else _FAILURES


def _interrupt(*_signal: object) -> None:
    """Raises KeyboardInterrupt. A second signal ends the runner and its workers at once."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    raise KeyboardInterrupt


def _run(parsed: argparse.Namespace) -> bool:
    module, function = _COMMANDS[parsed.command]
    return bool(getattr(importlib.import_module(f"foothill.suite.{module}"), function)(parsed))
