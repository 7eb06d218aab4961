"""The report as SARIF 2.1.0, which code hosts turn into review comments."""

from __future__ import annotations

import urllib.parse
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from foothill._base.display import describe_stack

# The other lists are long, and ask for no change.
_LEVELS = {
    "refusals": "error",
    "races": "error",
    "hazards": "warning",
    "differences": "warning",
    "fallbacks": "note",
}


def convert(report: Mapping[str, Any], sections: Iterable[tuple[str, str, str]]) -> dict[str, Any]:
    """The SARIF log of a report. Each section, with its title and meaning, is a rule."""
    rules = [
        {
            "id": key,
            "shortDescription": {"text": title},
            "fullDescription": {"text": meaning},
            "defaultConfiguration": {"level": _LEVELS[key]},
        }
        for key, title, meaning in sections
        if key in _LEVELS
    ]
    run = {
        "tool": {"driver": {"name": "Foothill", "rules": rules}},
        "invocations": [{"executionSuccessful": report["complete"]}],
        "results": [_result(key, finding) for key in _LEVELS for finding in report.get(key, ())],
        "properties": {"chip": report["chip"]},
    }
    return {"version": "2.1.0", "runs": [run]}


def _literal(text: str) -> str:
    """In a SARIF message, {0} is a placeholder and [text](target) is a link."""
    return text.replace("{", "{{").replace("}", "}}").replace("](", "] (")


def _result(rule: str, finding: Mapping[str, Any]) -> dict[str, Any]:
    lines = [f"{finding['op']}: {finding['detail']}".removesuffix(": ")]
    lines += [describe_stack(stack) for stack in finding.get("stacks", ())]
    lines += [f"In {test}" for test in finding.get("tests", ())]
    result: dict[str, Any] = {
        "ruleId": rule,
        "level": _LEVELS[rule],
        "message": {"text": _literal("\n".join(lines))},
        "occurrenceCount": finding["count"],
    }
    if finding["line"] > 0:
        file = Path(finding["file"])
        uri = file.as_uri() if file.is_absolute() else urllib.parse.quote(file.as_posix())
        where = {"artifactLocation": {"uri": uri}, "region": {"startLine": finding["line"]}}
        result["locations"] = [{"physicalLocation": where}]
    if "new" in finding:
        result["baselineState"] = "new" if finding["new"] else "unchanged"
    return result
