"""Chooses the device that the tests run on, and starts the emulator if there is no npu."""

from __future__ import annotations

import dataclasses
import importlib.util
import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

from foothill._base import options
from foothill._startup import activation
from foothill.suite import progress
from foothill.suite.errors import SuiteError

# PyTorch's tests use every dtype, and most of its distributed tests want two or four cards.
EMULATOR_DEFAULTS = {"limits": "off", "devices": "4"}
_VISIBLE_CARDS = {
    "npu": "ASCEND_RT_VISIBLE_DEVICES",
    "cuda": "CUDA_VISIBLE_DEVICES",
    "xpu": "ZE_AFFINITY_MASK",
}
_PROBE_SECONDS = 300


@dataclasses.dataclass(frozen=True)
class Target:
    """A device to test, and the environment in which a process has it."""

    device: str
    chip: str
    card_count: int
    environment: Mapping[str, str] = dataclasses.field(default_factory=dict)
    emulator: Mapping[str, Any] | None = None  # Its options, if it stands behind the device.

    def with_one_card(self, turn: int) -> dict[str, str]:
        """The environment in which a worker sees one card. Workers take the cards in turn."""
        if (variable := _VISIBLE_CARDS.get(self.device)) is None:
            return dict(self.environment)
        index = turn % self.card_count
        visible = os.environ.get(variable)
        return {**self.environment, variable: visible.split(",")[index] if visible else str(index)}

    def describe(self) -> str:
        """The device in words, for a message."""
        if self.device == self.chip:
            return self.device
        emulated = f"emulated, limits {self.emulator['limits']}, " if self.emulator else ""
        return f"{self.device} ({emulated}{self.card_count} x {self.chip})"


def choose(device: str, emulator: str, given: Mapping[str, object]) -> Target:
    """The device to test. `emulator` is auto, always or never, and `given` holds its options."""
    if not re.fullmatch(r"[a-z_][a-z0-9_]*", device):
        raise SuiteError(f"--device takes a type of device, such as npu or cuda, not {device!r}")
    if device != "npu":
        if emulator == "always":
            raise SuiteError(f"the emulator is an npu, but --device is {device}")
        return Target("cpu", "cpu", 1) if device == "cpu" else probe(device, {})
    if activation.is_active() or options.resolve(given).driver != "emulator":
        target = _foothill(given)
        if target.emulator and emulator == "never":
            raise SuiteError("--emulator is never, but this environment has the emulator turned on")
        return target
    if emulator == "never" or (emulator == "auto" and importlib.util.find_spec("torch_npu")):
        try:
            return _present(given)
        except SuiteError as error:
            if emulator == "never":
                raise
            progress.warn(f"{error}\nThe emulator takes its place.")
    defaults = {
        option.name: EMULATOR_DEFAULTS[option.name]
        for option in options.DEVICE_OPTIONS
        if option.name in EMULATOR_DEFAULTS
        and given.get(option.name) is None
        and not os.environ.get(option.variable, "").strip()
    }
    return _foothill({**given, **defaults})


def _present(given: Mapping[str, object]) -> Target:
    target = probe("npu", {})
    if unused := [f"--{name}" for name, value in given.items() if value is not None]:
        progress.warn(f"an npu is present, so {', '.join(unused)} needs --emulator always")
    return target


def _foothill(given: Mapping[str, object]) -> Target:
    resolved, environment = options.resolve(given), activation.environment(given)
    if resolved.driver != "emulator":
        return probe("npu", environment)
    count = resolved.devices
    if count == 0 or _VISIBLE_CARDS["npu"] in os.environ:
        count = probe("npu", environment).card_count
    emulator = {option.name: getattr(resolved, option.name) for option in options.DEVICE_OPTIONS}
    return Target("npu", resolved.chip, count, environment, emulator)


def probe(device: str, environment: Mapping[str, str]) -> Target:
    """Counts the cards and computes on each, in a process of its own."""
    try:
        answer = subprocess.run(
            [sys.executable, "-m", "foothill.suite.worker.probe", device],
            env={**os.environ, "TORCH_DEVICE_BACKEND_AUTOLOAD": "1", **environment},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PROBE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise SuiteError(f"the device {device} did not answer in {_PROBE_SECONDS} s") from None
    found = re.search(r"^cards: (.*)$", answer.stdout, re.MULTILINE)
    if answer.returncode != 0 or not found:
        last_line = answer.stderr.strip().rpartition("\n")[2] or f"exit code {answer.returncode}"
        raise SuiteError(f"the device {device} does not work: {last_line}")
    chip, count = json.loads(found[1])
    return Target(device, chip, count, environment)
