"""What the runner tells its workers, and their children, through the environment."""

from __future__ import annotations

import dataclasses
import json
import os
import signal

VARIABLE = "FOOTHILL_SUITE"
# On this signal a process prints the stack of each thread, and ends.
STACK_SIGNAL = signal.SIGRTMAX - 1


@dataclasses.dataclass(frozen=True)
class Settings:
    """The test folder, the device, and how tests are pointed at it."""

    test_dir: str
    device: str
    emulated: bool = False
    cuda_alias: bool = True
    default_device: bool = False
    slow: bool = False

    def variables(self) -> dict[str, str]:
        """The environment that hands these settings to a process."""
        return {VARIABLE: json.dumps(dataclasses.asdict(self))}

    @classmethod
    def current(cls) -> Settings:
        """The settings that the runner gave this process."""
        if VARIABLE not in os.environ:
            raise RuntimeError("this runs under `foothill suite` only")
        return cls(**json.loads(os.environ[VARIABLE]))
