"""Reports the races that no later call into Foothill would: the host's last early accesses."""

from __future__ import annotations

import atexit
import functools
import multiprocessing.util
import sys

from foothill._base.errors import RaceError, RaceWarning


def report_now() -> None:
    """Raises, or warns of, what has been found and not reported yet."""
    if (compiled := sys.modules.get("foothill._C")) is not None:
        compiled.report_outstanding_races()


def report_at_exit() -> None:
    """Makes this process print what is left when it ends, and fail if that is an error."""
    # Exit handlers run in reverse order, and this one must come before the report is written.
    atexit.unregister(_end_process)
    atexit.register(_end_process)
    _cover_forked_workers()


@functools.cache
def _cover_forked_workers() -> None:
    """The children that `multiprocessing` forks run its finalizers, and no exit handlers."""
    multiprocessing.util.register_after_fork(
        _end_worker, lambda end: multiprocessing.util.Finalize(None, end, exitpriority=-1000)
    )


def _print_error() -> bool:
    """True if there was one."""
    from foothill import _C

    try:
        _C.report_races_at_exit()
    except (RaceError, RaceWarning) as error:  # A filter can turn the warning into an error.
        print(f"foothill.{type(error).__name__}: {error}", file=sys.stderr)
        return True
    try:
        _C.check_blocked_streams()
    except RuntimeError as error:
        print(f"RuntimeError: {error}", file=sys.stderr)
        return True
    return False


def _end_process() -> None:
    from foothill import _machine

    if _print_error():
        _machine.fail_at_exit()


def _end_worker() -> None:
    if _print_error():
        sys.exit(1)
