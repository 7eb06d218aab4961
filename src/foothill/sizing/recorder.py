"""Writes what one process of a dry run has held and done, for foothill.report.sizing to read."""

from __future__ import annotations

import contextlib
import json
import os
import time
from pathlib import Path
from typing import Any

import torch

from foothill import _C
from foothill._base.files import atomic_writer
from foothill.sizing import holders

_MOST_STEPS = 1000
_SECONDS_BETWEEN_WRITES = 1.0


class Recorder:
    """Follows the optimizers' steps. The file is rewritten as it goes, in case of a kill."""

    def __init__(self) -> None:
        self.folder = ""
        self._steps: list[dict[str, Any]] = []
        self._step_count = 0
        self._written_at: float | None = None

    def before_step(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        """The gradients are all there now."""
        if not torch.compiler.is_compiling():
            self._assign(holders.roles_in([optimizer]))

    def after_step(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        """The optimizer's state is there now, and a step is over."""
        if torch.compiler.is_compiling():
            return
        # The first time, also for the parameters that are frozen.
        is_first = self._written_at is None
        self._assign(holders.roles_everywhere() if is_first else holders.roles_in([optimizer]))
        self._end_step()
        if (
            time.monotonic() - (self._written_at or -_SECONDS_BETWEEN_WRITES)
            >= _SECONDS_BETWEEN_WRITES
        ):
            self._write(None)

    def finish(self) -> None:
        """For the end of the process."""
        if _C.is_initialized():
            self._assign(holders.roles_everywhere())
            self._write(self._take_counts())

    def _assign(self, roles: dict[int, holders.Role]) -> None:
        for block, role in roles.items():
            _C.assign_role(block, role)

    def _take_counts(self) -> dict[str, Any]:
        flops, collectives = _C.take_counts()
        keys = ("name", "ranks", "calls", "bytes")
        return {
            "flops": int(flops),
            "collectives": [dict(zip(keys, each, strict=True)) for each in collectives],
        }

    def _end_step(self) -> None:
        counts = self._take_counts()
        # Without a product in between, this is another optimizer's share of the same step.
        if self._steps and counts["flops"] == 0 and self._steps[-1]["flops"] > 0:
            self._steps[-1]["collectives"] += counts["collectives"]
            return
        self._step_count += 1
        self._steps[_MOST_STEPS - 1 :] = [{"step": self._step_count, **counts}]

    def _write(self, rest: dict[str, Any] | None) -> None:
        self._written_at = time.monotonic()
        if not self.folder:
            return
        rank = os.environ.get("RANK", "")
        record = {
            "process": os.getpid(),
            "rank": int(rank) if rank.isdecimal() else None,
            "cards": _C.settle_ledger(),
            "steps": self._steps,
            "outside_steps": rest,
        }
        path = Path(self.folder, f"{os.getpid()}.sizing")
        # The journal says so if the folder cannot be written. Its peaks then have to do.
        with contextlib.suppress(OSError):
            if path.parent.is_dir():
                with atomic_writer(path) as stream:
                    json.dump(record, stream)
