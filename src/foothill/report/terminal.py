"""A few lines about a report, for the end of a run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from foothill.report.pages import SECTIONS
from foothill.report.summary import FAULTS

_SUMMARISED = (*FAULTS, "hazards", "differences", "fallbacks")
_MOST_SHOWN = 10


def new_faults(report: Mapping[str, Any]) -> list[str]:
    """A line for each refusal and race that the baseline does not have."""
    return [_describe(each) for kind in FAULTS for each in report[kind] if each.get("new")]


def summary(report: Mapping[str, Any]) -> Iterator[str]:
    """The findings that ask for a change, by kind, with the new and then the frequent first."""
    if not any(report[kind] for kind in _SUMMARISED):
        yield "No refusal, race, other result or CPU fallback."
    for kind, title, _ in SECTIONS:
        if kind in _SUMMARISED and (findings := report[kind]):
            yield f"{title}: {len(findings)}"
            findings = sorted(findings, key=lambda finding: not finding.get("new"))
            yield from map(_describe, findings[:_MOST_SHOWN])
            if len(findings) > _MOST_SHOWN:
                yield f"  and {len(findings) - _MOST_SHOWN} more, which --report lists"
    for name, mode in report["settings"].items():
        if mode == "off":
            yield f"Not checked: --{name} off"
    if not report["complete"]:
        yield "Incomplete: a process could not write its findings."


def _describe(finding: Mapping[str, Any]) -> str:
    text = f"  {finding['file']}:{finding['line']}  {finding['op']}"
    if tests := finding["tests"]:
        others = finding["test_count"] - 1
        text += f"  in {tests[0]}" + (f" and {others} more" if others else "")
    return text + ("  (new)" if finding.get("new") else "")
