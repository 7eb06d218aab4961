"""A profile: it follows a schedule, and hands each finished cycle to a handler."""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias

import torch

from foothill._base import missing
from foothill.npu.lifecycle import init
from foothill.npu.mstx import mstx
from foothill.npu.streams import current_stream
from foothill.profiler import chrome, folders, tables
from foothill.profiler.experimental_config import _ExperimentalConfig, _export_types
from foothill.profiler.recorder import (
    ACTIVITY_ALIASES,
    ProfilerActivity,
    Recorder,
    Settings,
    supported_activities,
)
from foothill.profiler.recording import STEP_PREFIX, Recording
from foothill.profiler.scheduler import ProfilerAction
from foothill.profiler.warn_only import flag, or_default, warn, warning_if_it_fails

__all__ = ["analyse", "profile", "supported_activities", "tensorboard_trace_handler"]

PathLike: TypeAlias = str | os.PathLike[str]

_RECORDING_ACTIONS = (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE)
_HOST_TIME, _DEVICE_TIME = "self_cpu_time_total", "self_npu_time_total"


def _callable_or_none(name: str, value: Callable[..., Any] | None) -> Callable[..., Any] | None:
    return or_default(name, value, value is None or callable(value), None)


def _file(path: PathLike) -> Path:
    file = Path(path).expanduser()
    file.parent.mkdir(parents=True, exist_ok=True)
    return file


class profile:
    """Records the host's ops and the device's tasks. Without a schedule, from start to stop."""

    export_memory_timeline = missing.Member()
    enable_profiler_in_child_thread = missing.Member()
    disable_profiler_in_child_thread = missing.Member()

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[..., Any] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        experimental_config: _ExperimentalConfig | None = None,
        execution_trace_observer: torch.profiler.ExecutionTraceObserver | None = None,
        custom_trace_id_callback: Callable[[], str] | None = None,
        use_cuda: bool | None = None,
    ) -> None:
        every = supported_activities()
        chosen = {ACTIVITY_ALIASES.get(each, each) for each in activities or ()} or every
        config = experimental_config or _ExperimentalConfig()
        is_config = isinstance(config, _ExperimentalConfig)
        self._settings = Settings(
            activities=or_default("activities", chosen, chosen <= every, every),
            record_shapes=flag("record_shapes", record_shapes),
            profile_memory=flag("profile_memory", profile_memory),
            with_stack=flag("with_stack", with_stack),
            with_flops=flag("with_flops", with_flops),
            with_modules=flag("with_modules", with_modules),
            config=or_default("experimental_config", config, is_config, _ExperimentalConfig()),
        )
        if use_cuda is not None:
            warn("use_cuda has no meaning on an npu.")
        self.schedule = _callable_or_none("schedule", schedule)
        self.on_trace_ready = _callable_or_none("on_trace_ready", on_trace_ready)
        self.execution_trace_observer = execution_trace_observer
        self.metadata: dict[str, Any] = {}
        self.step_num = 0
        self.current_action = self._scheduled_action()
        self._new_trace_id = custom_trace_id_callback
        self._trace_id = ""
        self._running = False
        self._recorder: Recorder | None = None
        self._recording: Recording | None = None
        self._step_markers = contextlib.ExitStack()
        init()

    def __enter__(self) -> profile:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        """Starts the profile, as entering its `with` block does."""
        if self._running:
            return warn("start() has no effect: this profile is running.")
        self._running = True
        atexit.register(self.stop)
        self._begin_step()
        if self.execution_trace_observer:
            self.execution_trace_observer.start()

    def step(self) -> None:
        """Moves to the schedule's next step. If that ends a cycle, calls `on_trace_ready`."""
        if not self._running:
            return warn("step() has no effect: this profile is not running.")
        self._step_markers.close()
        saves = self.current_action is ProfilerAction.RECORD_AND_SAVE
        self.step_num += 1
        self.current_action = self._scheduled_action()
        if saves:
            self._end_cycle(self.on_trace_ready)
        elif self._recorder and self.current_action not in _RECORDING_ACTIONS:
            warn(f"Incorrect schedule: RECORD followed by {self.current_action.name}.")
            self._end_cycle(None)
        if self._running:  # The handler may have stopped it.
            self._begin_step()

    def stop(self) -> None:
        """Ends the profile, and calls `on_trace_ready` for a cycle that was being recorded."""
        if not self._running:
            return
        self._running = False
        atexit.unregister(self.stop)
        self._step_markers.close()
        self._end_cycle(self.on_trace_ready)
        if self.execution_trace_observer:
            self.execution_trace_observer.stop()

    def export_chrome_trace(self, output_path: PathLike) -> None:
        """Writes the last finished cycle as a Chrome trace. Its times are the host's."""
        with warning_if_it_fails("export_chrome_trace"):
            chrome.write(self._finished(), _file(output_path))

    def export_stacks(self, output_path: PathLike, metric: str = _HOST_TIME) -> None:
        """Writes the last finished cycle's stacks for a flame graph. Needs `with_stack=True`."""
        metric = or_default("metric", metric, metric in (_HOST_TIME, _DEVICE_TIME), _HOST_TIME)
        if not self._settings.with_stack:
            return warn("export_stacks() requires with_stack=True.")
        with warning_if_it_fails("export_stacks"):
            tables.write_stacks(self._finished(), _file(output_path), metric == _DEVICE_TIME)

    def add_metadata(self, key: str, value: str) -> None:
        """Adds a string to the profiler_metadata.json of each cycle that is saved later."""
        if isinstance(key, str) and isinstance(value, str):
            self.metadata[key] = value
        else:
            warn(f"The key and value of metadata must be strings, but are {key!r} and {value!r}.")

    def add_metadata_json(self, key: str, value: str) -> None:
        """As `add_metadata`, for a value that is given as JSON text."""
        with warning_if_it_fails(f"add_metadata_json for {key!r}"):
            self.metadata[str(key)] = json.loads(value)

    def set_custom_trace_id_callback(self, callback: Callable[[], str]) -> None:
        """Has `callback` give the id of each later cycle."""
        self._new_trace_id = callback

    def get_trace_id(self) -> str:
        """The id of the latest cycle."""
        return self._trace_id

    def _scheduled_action(self) -> ProfilerAction:
        action = self.schedule(self.step_num) if self.schedule else ProfilerAction.RECORD
        if isinstance(action, ProfilerAction):
            return action
        warn("Nothing is recorded: a schedule must return a torch_npu.profiler.ProfilerAction.")
        return ProfilerAction.NONE

    def _begin_step(self) -> None:
        if self.current_action in _RECORDING_ACTIONS and not self._recorder:
            self._begin_cycle()
        if self.schedule and self._recorder:
            name = f"{STEP_PREFIX}{self.step_num}"
            self._step_markers.enter_context(torch.profiler.record_function(name))
            self._step_markers.enter_context(mstx.annotate(name, current_stream()))

    def _begin_cycle(self) -> None:
        self._trace_id = uuid.uuid4().hex.upper()
        if self._new_trace_id:
            with warning_if_it_fails("custom_trace_id_callback"):
                self._trace_id = str(self._new_trace_id())
        with warning_if_it_fails("Starting to record"):
            self._recorder = Recorder(self._settings)

    def _end_cycle(self, handler: Callable[..., Any] | None) -> None:
        recorder, self._recorder = self._recorder, None
        if recorder:
            self._recording = None
            with warning_if_it_fails("Finishing the recording"):
                self._recording = recorder.finish()
            if handler and self._recording:
                with warning_if_it_fails("on_trace_ready"):
                    handler(self)

    def _finished(self) -> Recording:
        if self._recording is None:
            raise RuntimeError("this profile has not finished a cycle of recording")
        return self._recording

    def _save(self, parent: Path, worker: str | None) -> Path:
        settings = dict(vars(self._settings))
        settings["activities"] = sorted(map(str, self._settings.activities))
        config = vars(settings.pop("config"))
        info = {"config": {"common_config": settings, "experimental_config": config}}
        metadata = {"trace_id": self._trace_id, **self.metadata}
        return folders.save(self._finished(), parent, worker, info, metadata)


def tensorboard_trace_handler(
    dir_name: PathLike | None = None,
    worker_name: str | None = None,
    analyse_flag: bool = True,
    async_mode: bool = False,
) -> Callable[[profile], None]:
    """Saves each cycle in a new folder. Without `analyse_flag`, exports wait for `analyse`."""
    is_path = isinstance(dir_name, str | os.PathLike | None)
    given = or_default("dir_name", dir_name, is_path, None)
    parent = (Path(given) if given else folders.default_parent()).expanduser().absolute()
    worker = or_default("worker_name", worker_name, isinstance(worker_name, str | None), None)

    def handler(prof: profile) -> None:
        folder, recording = prof._save(parent, worker), prof._finished()
        if analyse_flag:
            folders.export(recording, folder, recording.export_types)

    return handler


def analyse(
    profiler_path: PathLike,
    max_process_number: int | None = None,
    export_type: str | list[str] | None = None,
) -> None:
    """Writes the exports of one saved cycle, or of all in a folder. By default, as configured."""
    export_types = None if export_type is None else _export_types(export_type)
    found = folders.find(Path(profiler_path).expanduser())
    if not found:
        warn(f"{profiler_path} holds no profile that Foothill recorded.")
    for folder in found:
        with warning_if_it_fails(f"Analysing {folder}"):
            recording = folders.load(folder)
            folders.export(recording, folder, export_types or recording.export_types)
