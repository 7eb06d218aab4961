"""`pytest --foothill`, the `foothill_allow` marker, and the summary of findings.

Without the device it does nothing.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import pytest

from foothill._base import allowance, options
from foothill._startup import activation, last_races
from foothill.report import collection

_ALLOWANCES = pytest.StashKey[contextlib.ExitStack]()
_SUMMARY_OPTIONS = pytest.StashKey[options.Options]()


def pytest_addoption(parser: pytest.Parser) -> None:
    """Adds `--foothill` and the setting `foothill_summary`."""
    parser.addoption(
        "--foothill",
        action="store_true",
        help="run with Foothill's npu device; FOOTHILL_* variables set its options",
    )
    parser.addini("foothill_summary", "end with Foothill's findings", type="bool", default=True)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Turns the device on, under `--foothill`."""
    # This early, since a conftest file may import torch_npu, or a library that looks for it.
    if early_config.known_args_namespace.foothill:
        try:
            activation.enable()
        except options.OptionError as error:
            raise pytest.UsageError(f"foothill: {error}") from None


def pytest_configure(config: pytest.Config) -> None:
    """Declares the `foothill_allow` marker, and starts gathering findings for the summary."""
    config.addinivalue_line(
        "markers", "foothill_allow(op=None, at=None): foothill.allow for the length of this test"
    )
    if activation.is_active() and config.getini("foothill_summary"):
        resolved = config.stash[_SUMMARY_OPTIONS] = options.resolve()
        if not os.environ.get(collection.JOURNALS):
            collection.journal_folder(resolved, always=True)
            if (backend := _backend()) is not None:
                backend.start_journal(resolved)


def _backend() -> ModuleType | None:
    """The module that registered the device, unless this process has not imported torch yet."""
    return sys.modules.get("foothill._startup.backend") if "foothill._C" in sys.modules else None


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Iterator[None]:
    """Makes the findings of a test, and of its fixtures, name it."""
    if (backend := _backend()) is not None:
        backend.name_test(item.nodeid)
    yield
    if (backend := _backend()) is not None:
        backend.name_test("")


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    """Lists the findings of every process of the run."""
    if _SUMMARY_OPTIONS in config.stash and os.environ.get(collection.JOURNALS):
        from foothill.report import terminal

        terminalreporter.section("foothill")
        for line in terminal.summary(collection.so_far(config.stash[_SUMMARY_OPTIONS])):
            terminalreporter.write_line(line)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    """Puts a test's `foothill_allow` markers in force."""
    # Before any fixture is set up, and until the last is torn down.
    if activation.is_active():
        for marker in item.iter_markers("foothill_allow"):
            item.stash.setdefault(_ALLOWANCES, contextlib.ExitStack()).enter_context(
                allowance.allow(*marker.args, **marker.kwargs)
            )


@pytest.hookimpl(trylast=True)
def pytest_runtest_call() -> None:
    """Fails a test that has read a download too early, where the next call into Foothill would be
    another test's. It runs only if the test has passed so far."""
    if activation.is_active():
        last_races.report_now()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Iterator[None]:
    """Ends them."""
    with item.stash.get(_ALLOWANCES, contextlib.ExitStack()):
        yield
