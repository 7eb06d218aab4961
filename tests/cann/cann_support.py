"""Steers the double of Huawei's libraries. As a script, it runs tests, each in a forked child."""

import contextlib
import ctypes
import functools
import importlib
import json
import os
import re
import signal
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

ROOT = Path(__file__).parents[2]
LIBRARIES = ROOT / "build" / "dev" / "tests" / "cpp" / "cann"
DOUBLE = {"LD_LIBRARY_PATH": str(LIBRARIES), "FAKE_CARDS": "2", "OMP_NUM_THREADS": "1"}
INTERNAL_ERROR = 500000


@functools.cache
def _double():
    """See tests/cpp/cann_double/control.h."""
    library = ctypes.CDLL("libascendcl.so")
    for name in ("failed", "calls", "live", "levels"):
        getattr(library, f"double_{name}").restype = ctypes.c_char_p
    return library


def fail(function=None, *, skipped=0, status=INTERNAL_ERROR):
    _double().double_fail(function and function.encode(), skipped, status)


def failed():
    return _double().double_failed().decode()


def calls():
    return _double().double_calls().decode().split()


def kernels():
    """The kernels that were launched since this, or `calls`, was last asked."""
    launches = [name for name in calls() if name.startswith("aclnn")]
    return [name.removeprefix("aclnn") for name in launches if "Workspace" not in name]


def live():
    pairs = (pair.split("=") for pair in _double().double_live().decode().split())
    return {kind: int(count) for kind, count in pairs}


def levels():
    return [int(level) for level in _double().double_levels().split()]


@contextlib.contextmanager
def fallbacks():
    """Gives a list, which afterwards holds the ops that the block warned of."""
    ops = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield ops
    found = (re.match(r"CAUTION: The operator '(\S+)'", str(each.message)) for each in caught)
    ops.extend(match[1] for match in found if match)


def in_a_child(function, *arguments, **keywords):
    """What went wrong, or "". Unless this process has used CANN, the child starts it afresh."""
    with tempfile.TemporaryFile("w+") as report:
        if (child := os.fork()) == 0:
            signal.alarm(200)
            try:
                function(*arguments, **keywords)
            except BaseException:
                traceback.print_exc(file=report)
                report.flush()
            os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        report.seek(0)
        return report.read() or (f"the process ended with {code}" if code else "")


def _serve():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    warnings.filterwarnings("ignore", "CAUTION: The operator")
    for line in sys.stdin:
        module, name, arguments = json.loads(line)
        test = getattr(importlib.import_module(module), name)
        print(json.dumps(in_a_child(test, **arguments)), file=answers, flush=True)


if __name__ == "__main__":
    _serve()
