"""The report as HTML, Markdown, JSON or SARIF."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from foothill._base.display import describe_stack, format_size, short_path
from foothill.report import sarif, sizing

# The key in the report, a title, and what the reader should make of it.
SECTIONS = (
    ("refusals", "Refused by the chip", "These calls fail on a card."),
    ("races", "Races", "These give wrong values on a card, some of the time."),
    ("known", "Known races", "These are in another project's code, and known to do no harm."),
    ("hazards", "Hazards", "These may fail, or waste memory, on a card."),
    ("differences", "Other results", "These run on a card, but not as on the CPU."),
    ("fallbacks", "CPU fallbacks", "The card has no kernel for these, so data goes down and up."),
    ("refused_elsewhere", "Refused by other chips", "This chip takes these calls."),
    ("on_ai_cpu", "On the AI CPU", "With these dtypes, these run on the card's slow cores."),
    (
        "unverified",
        "Not verified",
        "The vendor does not list these dtypes for these ops. Most work.",
    ),
    ("synchronizations", "Host synchronisations", "Here the host waits for the card."),
    (
        "uncomputed",
        "Uncomputed values",
        "These lines used stand-ins. With true values, the program may go another way.",
    ),
    ("computed", "Computed in full", "These large ops cost the dry run time and host memory."),
)
_HIDDEN_IF_EMPTY = ("known", "hazards", "refused_elsewhere", "on_ai_cpu", "computed")
_MOST_PLOTS = 16
_PLOT_WIDTH, _PLOT_HEIGHT = 800, 120


def render(report: Mapping[str, Any], suffix: str) -> str:
    """The text of the report, in the format that a file's suffix names."""
    if suffix == ".json":
        return json.dumps(report, indent=1) + "\n"
    if suffix == ".sarif":
        return json.dumps(sarif.convert(report, SECTIONS), indent=1) + "\n"
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=suffix != ".md",
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "size": format_size,
        "short_path": short_path,
        "code": _code,
        "stack": describe_stack,
        "steps": _steps,
        "stacked": _stacked,
        "shell": shlex.join,
    }
    template = environment.get_template("report.md" if suffix == ".md" else "report.html")
    return template.render(
        report=report,
        sizing=sizing,
        # Older reports lack some of the lists, and only a dry run has the last two.
        sections=[
            each
            for each in SECTIONS
            if each[0] in report and (report[each[0]] or each[0] not in _HIDDEN_IF_EMPTY)
        ],
        unchecked=[name for name, mode in report["settings"].items() if mode == "off"],
        most_plots=_MOST_PLOTS,
        width=_PLOT_WIDTH,
        height=_PLOT_HEIGHT,
    )


def _code(text: object) -> str:
    """A code span that is safe in a cell of a Markdown table."""
    flat = " ".join(str(text).split()).replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", flat)), default=0))
    return f"{fence} {flat} {fence}" if flat else ""


def _steps(samples: Sequence[Sequence[float]], column: int, top: float) -> str:
    """The outline of the area under one column of the samples, as an SVG path."""
    first, last = samples[0][0], samples[-1][0]
    span = (last - first) * 1.01 or 1
    moves = [
        f"H{(sample[0] - first) / span * _PLOT_WIDTH:.1f}"
        f"V{(1 - sample[column] / (top or 1)) * _PLOT_HEIGHT:.1f}"
        for sample in samples
    ]
    return f"M0 {_PLOT_HEIGHT}{''.join(moves)}H{_PLOT_WIDTH}V{_PLOT_HEIGHT}Z"


def _stacked(timeline: Sequence[Sequence[int]], column: int, top: float) -> str:
    """The same for a dry run's columns up to this one, added up. The last is a total already."""
    heights = [
        point[-1] if column == len(point) - 1 else sum(point[: column + 1]) for point in timeline
    ]
    return _steps(list(enumerate(heights)), 1, top)
