"""Imports one test file with pytest, then runs whichever of its cases the runner asks for."""

from __future__ import annotations

import contextlib
import gc
import io
import os
import resource
import sys
import tempfile
import warnings
from collections.abc import Generator
from os import _exit, getpid
from pathlib import Path

import pytest
import torch

from foothill.suite import cases, retarget
from foothill.suite.channel import Channel, Message
from foothill.suite.settings import Settings
from foothill.suite.worker import forks, state, verdict
from foothill.suite.worker.counting import OpCounter


def open_file(channel: Channel, path: Path, settings: Settings) -> None:
    """Imports a test file, and runs its cases on request. It ends the process when done."""
    # As if it had been started as a script, from the test folder.
    os.chdir(settings.test_dir)
    sys.argv[:] = [str(path)]
    folders = list(dict.fromkeys([str(path.parent), settings.test_dir]))
    sys.path[:1] = folders
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [os.environ.get("PYTHONPATH"), *folders])
    )
    arguments = ["--capture=no", "--tb=native", "--color=no", "-p", "no:faulthandler"]
    arguments += ["-o", f"cache_dir={tempfile.gettempdir()}/pytest_cache"]
    arguments += ["-o", "foothill_summary=false"]
    # pytest takes no path with a bracket in it, so it gets the folder, and ignores all the rest.
    start = path.parent if "[" in path.name else path
    plugin = _Plugin(channel, path, settings)
    _exit(pytest.main([*arguments, os.path.relpath(start)], plugins=[plugin]))


class _Plugin:
    def __init__(self, channel: Channel, path: Path, settings: Settings) -> None:
        self._channel, self._path, self._settings = channel, path, settings
        self._items: dict[str, pytest.Item] = {}
        self._collection: list[pytest.CollectReport] = []
        self._reports: list[pytest.TestReport] = []
        self._counter = OpCounter(settings.device)
        self._after_setup: state.State = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> None:
        # pytest's import hook is in place by now, and the one for literals has to come before it.
        retarget.apply(self._settings, early_config)

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        if hasattr(config.option, "numprocesses"):  # The project's own options may ask for xdist.
            config.option.numprocesses = 0
        return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        """Silences pytest's own account. Its other plugins need the reporter to be there."""
        config.pluginmanager.unregister(name="terminalreporter")
        silent = pytest.TerminalReporter(config, io.StringIO())
        config.pluginmanager.register(silent, "terminalreporter")

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        return None if self._path.is_relative_to(collection_path) else True

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        try:
            return (yield)
        except BaseException as error:  # Such as sys.exit(), which pytest lets through.
            self._channel.send({"names": [], **verdict.of_uncaught(error)})
            raise

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._collection.append(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)
        if report.when == "setup":
            self._after_setup = state.snapshot()

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage, when: str) -> None:
        if when == "runtest":
            with contextlib.suppress(OSError, ValueError):
                place = f"{warning_message.filename}:{warning_message.lineno}"
                kind = warning_message.category.__name__
                print(f"{place}: {kind}: {warning_message.message}", file=sys.stderr)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        for item in session.items:
            name = item.nodeid.partition("::")[2]
            self._items[cases.normal_name(name, self._settings.device)] = item
        failed = [report for report in self._collection if report.failed]
        skipped = [report for report in self._collection if report.skipped]
        can_fork = state.can_fork(self._settings.device)
        self._channel.send(
            {
                "names": sorted(self._items),
                "message": verdict.message(failed[0]) if failed else "",
                "traceback": verdict.traceback(failed),
                "skipped": verdict.message(skipped[0]) if skipped else "",
                "can_fork": can_fork,
            }
        )
        gc.freeze()
        gc.enable()
        if can_fork:
            forks.serve(self._channel, lambda channel, _: self._serve_cases(channel, session))
        else:
            self._serve_cases(self._channel, session)
        return True

    def _serve_cases(self, channel: Channel, session: pytest.Session) -> None:
        pid, pristine = getpid(), state.snapshot()
        while (request := channel.receive()) is not None:
            children_before = resource.getrusage(resource.RUSAGE_CHILDREN)
            self._after_setup = pristine
            reply = self._run(request)
            if getpid() != pid:  # The case forked, and its child has run on to here.
                _exit(0)
            # What a class or a module sets up for all its cases is in the second snapshot.
            reply["changed_state"] += state.changes(state.snapshot(), pristine, self._after_setup)
            children_after = resource.getrusage(resource.RUSAGE_CHILDREN)
            had_children = forks.has_children() or children_after != children_before
            # The ops of other processes are not counted, so none here does not mean none at all.
            reply["device_ops"] = self._counter.ops or (None if had_children else self._counter.ops)
            reply["intruded"] = request["may_intrude"] and self._counter.is_intrusive
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):
                    stream.flush()
            channel.send(reply)
        session._setupstate.teardown_exact(None)

    def _run(self, request: Message) -> Message:
        item, following = self._items[request["name"]], self._items.get(request["following"])
        self._reports.clear()
        try:
            with self._default_device(item), self._counter.counting(request["may_intrude"]):
                item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        except BaseException as error:  # pytest lets KeyboardInterrupt and pytest.exit() through.
            return {
                "status": "error",
                **verdict.of_uncaught(error),
                "changed_state": ["pytest's own state"],
            }
        return verdict.of_case(self._reports) | {"changed_state": []}

    def _default_device(self, item: pytest.Item) -> contextlib.AbstractContextManager[object]:
        generated = hasattr(getattr(item, "cls", None), "get_primary_device")
        if self._settings.default_device and not generated:
            return torch.device(self._settings.device)
        return contextlib.nullcontext()
