"""The file of expected failures: a case's id, or a pattern, and the reason."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable
from pathlib import Path

from foothill.suite import cases, config
from foothill.suite.cases import Case, Result


class Expectations:
    """The cases that are expected to fail, each with its reason."""

    def __init__(self, path: Path | None, device: str) -> None:
        self._exact: dict[str, str] = {}
        self._patterns: list[tuple[Callable[[str], object], str]] = []
        for entry in config.read_entries(path) if path else ():
            reason = entry.value.get("reason") if isinstance(entry.value, dict) else entry.value
            if not isinstance(reason, str) or not reason.strip():
                raise entry.error(f"{entry.key!r} needs a reason, as text")
            if "*" in entry.key:
                self._patterns.append((cases.matcher(entry.key, device), reason.strip()))
            else:
                nodeid = cases.normal_id(Case.parse(entry.key).nodeid, device)
                self._exact[nodeid] = reason.strip()

    def _reason(self, nodeid: str) -> str | None:
        ends = [match.start() for match in re.finditer(cases.BOUNDARY, nodeid)]
        for end in (len(nodeid), *reversed(ends)):
            if nodeid[:end] in self._exact:
                return self._exact[nodeid[:end]]
        return next((reason for matches, reason in self._patterns if matches(nodeid)), None)

    def apply(self, result: Result) -> Result:
        """An expected failure passes, and an unexpected pass fails. A timeout stays a timeout."""
        reason = self._reason(result.nodeid)
        if reason is None or result.status in ("skipped", "timeout"):
            return result
        if result.is_bad or result.expected_failure:
            return dataclasses.replace(result, status="passed", expected_failure=reason)
        return dataclasses.replace(
            result,
            status="failed",
            returncode=1,
            unexpected_pass=True,
            message=f"Unexpected pass. It is listed as an expected failure: {reason}",
        )
