"""Tells a run's new faults from those that an earlier report has."""

from __future__ import annotations

import collections
import json
import re
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any

from foothill._base.options import OptionError
from foothill.report.summary import FAULTS, FORMAT_VERSION

Finding = Mapping[str, Any]


def place(finding: Finding) -> tuple[str, str, str]:
    """Where a finding is, in terms that survive a line that moves and another environment."""
    file = re.sub(r".*/(site|dist)-packages/", "", finding["file"])
    return file, "".join(finding["source"].split()), finding["op"]


def _place_and_text(finding: Finding) -> Hashable:
    """Without the numbers, which are lines, sizes and streams."""
    return place(finding), re.sub(r"\b\d+\b", "", finding["detail"])


class Baseline:
    """The refusals and races of a JSON report."""

    def __init__(self, path: Path) -> None:
        try:
            report = json.loads(path.read_bytes())
            if report["format_version"] != FORMAT_VERSION:
                raise ValueError(f"its format has version {report['format_version']}")
            self._faults = {kind: list(report[kind]) for kind in FAULTS}
            for findings in self._faults.values():
                list(map(_place_and_text, findings))
        except (OSError, ValueError, RecursionError) as error:
            raise OptionError(f"cannot read the baseline {path}: {error}") from None
        except (LookupError, TypeError, AttributeError):
            raise OptionError(f"the baseline {path} is not a report that --report wrote") from None

    def mark_new(self, report: Mapping[str, Any]) -> None:
        """Gives each refusal and race of the report the key `new`.

        Each old finding excuses one new one, so a second copy of a faulty line is new. Those with
        the same text are paired first, but the text may also differ, as between releases.
        """
        for kind, old in self._faults.items():
            new = report[kind]
            for key in (_place_and_text, place):
                new, old = _without(new, old, key), _without(old, new, key)
            unmatched = set(map(id, new))
            for finding in report[kind]:
                finding["new"] = id(finding) in unmatched


def _without(
    findings: list[Finding], others: list[Finding], key: Callable[[Finding], Hashable]
) -> list[Finding]:
    """The findings that are left when each of `others` has taken one with its key."""
    takers = collections.Counter(map(key, others))
    left = []
    for finding in findings:
        if takers[key(finding)] > 0:
            takers[key(finding)] -= 1
        else:
            left.append(finding)
    return left
