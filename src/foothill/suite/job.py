"""What every command that imports tests needs: the tests, the device, and a pool for them."""

from __future__ import annotations

import argparse
import dataclasses
import importlib.metadata
import shlex
from pathlib import Path

from foothill._base import options
from foothill.suite import discovery, prepare, progress, target
from foothill.suite.cases import Case
from foothill.suite.pool.pool import Pool
from foothill.suite.pool.slot import RunOptions
from foothill.suite.settings import Settings

BUNDLED = Path(__file__).resolve().with_name("bundled")


def _choose_target(arguments: argparse.Namespace) -> target.Target:
    given = {option.name: getattr(arguments, option.name) for option in options.DEVICE_OPTIONS}
    return target.choose(arguments.device.lower(), arguments.emulator, given)


def check_device(arguments: argparse.Namespace) -> bool:
    """`foothill suite device`: computes on each card, and says what they are."""
    chosen = _choose_target(arguments)
    if chosen.emulator:  # Any other has been tried in the choosing.
        target.probe(chosen.device, chosen.environment)
    progress.say(f"{chosen.describe()} works")
    return True


class Job:
    """The test folder, the device and the settings that a command's flags ask for."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.test_dir = discovery.checked_folder(arguments.test_dir or BUNDLED)
        self.target = _choose_target(arguments)
        self._preparation = prepare.Preparation.beside(self.test_dir)
        self._settings = Settings(
            str(self.test_dir),
            self.target.device,
            emulated=self.target.emulator is not None,
            cuda_alias=arguments.cuda_alias and self.test_dir != BUNDLED,
            default_device=arguments.default_device,
            slow=arguments.slow,
        )
        self._flags = shlex.join(self._command_flags())

    def pool(self, size: int, run_options: RunOptions, *, all_cards: bool) -> Pool:
        """A pool of `size` workers. Each sees all the cards, or else the next one in turn."""
        cards = [
            self.target.environment if all_cards else self.target.with_one_card(turn)
            for turn in range(max(size, 1))
        ]
        patched = self._preparation.torch_path
        return Pool(cards, self._settings, run_options, [patched] if patched else [])

    def description(self) -> dict[str, object]:
        """The settings that a result depends on."""
        settings = dataclasses.asdict(self._settings)
        del settings["test_dir"], settings["emulated"]
        return settings | {
            "chip": self.target.chip,
            "cards": self.target.card_count,
            "emulator": self.target.emulator,
            "torch": importlib.metadata.version("torch"),
            "patch_count": self._preparation.patch_count,
        }

    def command(self, case: Case) -> str:
        """The command line that runs this case alone."""
        selection = ["--test-files", case.file, *(["--case", case.nodeid] if case.name else [])]
        return (
            f"foothill suite run {self._flags} {shlex.join(selection)} --report-dir rerun-reports"
        )

    def _command_flags(self) -> list[str]:
        flags = ["--test-dir", str(self.test_dir)]
        if self.target.device != "npu":
            flags += ["--device", self.target.device]
        usual = dataclasses.asdict(options.Options()) | target.EMULATOR_DEFAULTS
        for name, value in (self.target.emulator or {}).items():
            if str(value) != str(usual[name]):
                flags += [f"--{name}", str(value)]
        switches = {
            "--no-cuda-alias": not self._settings.cuda_alias,
            "--default-device": self._settings.default_device,
            "--slow": self._settings.slow,
        }
        return flags + [flag for flag, given in switches.items() if given]
