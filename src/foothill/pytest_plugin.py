"""`pytest --foothill` and the `foothill_allow` marker. Unless one is used, it does nothing."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import pytest

from foothill._base import allowance, options
from foothill._startup import activation, last_races

_ALLOWANCES = pytest.StashKey[contextlib.ExitStack]()


def pytest_addoption(parser: pytest.Parser) -> None:
    """Adds `--foothill`."""
    parser.addoption(
        "--foothill",
        action="store_true",
        help="run with Foothill's npu device; FOOTHILL_* variables set its options",
    )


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
    """Declares the `foothill_allow` marker."""
    config.addinivalue_line(
        "markers", "foothill_allow(op=None, at=None): foothill.allow for the length of this test"
    )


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
