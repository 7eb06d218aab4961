"""The answer of a dry run: whether the job fits, and what holds the memory."""

from __future__ import annotations

import collections
import json
import linecache
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from foothill._base.display import format_flops, format_size, short_path
from foothill._base.options import Options
from foothill.report.summary import relative

# In the order of a timeline's columns. The last column is all reserved memory.
PARTS = ("parameters", "gradients", "optimizer_state", "activations", "fragmentation")
TITLES = {
    "parameters": "parameters",
    "gradients": "gradients",
    "optimizer_state": "optimizer state",
    "activations": "activations and temporaries",
    "fragmentation": "fragmentation and cache",
}
LEFT_OUT = "Left out: the kernels' workspace and HCCL's buffers, so a card needs somewhat more."
_MOST_LINES = 50
_LINES_IN_TERMINAL = 4


def notice(options: Options) -> str:
    """What a dry run says at its start."""
    return (
        f"foothill: this is a dry run. Tensors of {format_size(options.dry_above)} or more are "
        "allocated but not computed, so losses and all else that follows from them mean nothing."
    )


def summarise(folder: Path, options: Options, report: Mapping[str, Any]) -> dict[str, Any]:
    """The report's `dry` entry. The rest of the report knows the peaks even of a killed process."""
    records = [json.loads(path.read_text()) for path in sorted(folder.glob("*.sizing"))]
    by_process = {record["process"]: record for record in records}
    cards = {(each["process"], each["card"]): each for each in report["memory"]}
    for record in records:  # A card on which nothing ever fitted has no sample.
        for card in map(int, record["cards"]):
            empty = {"capacity": options.card_memory, "peak_allocated": 0, "peak_reserved": 0}
            cards.setdefault((record["process"], card), empty)
    answers = [
        _card(process, card, peaks, by_process.get(process, {}))
        for (process, card), peaks in cards.items()
    ]
    answers.sort(key=lambda card: (card["fits"], -card["peak_reserved"], card["rank"] or 0))
    fits = all(card["fits"] for card in answers)
    # Under `foothill.enable()` there is no exit code, but Python keeps an uncaught exception.
    has_failed = report["exit_code"] or (report["exit_code"] is None and hasattr(sys, "last_value"))
    return {
        "above": options.dry_above,
        "world_size": options.world_size,
        "fits": None if fits and has_failed else fits,
        "cards": answers,
    }


def _card(
    process: int, card: int, peaks: Mapping[str, Any], record: Mapping[str, Any]
) -> dict[str, Any]:
    ledger = record.get("cards", {}).get(str(card), {})
    answer = {
        "process": process,
        "rank": record.get("rank"),
        "card": card,
        **{key: peaks[key] for key in ("capacity", "peak_allocated", "peak_reserved")},
        "fits": not ledger.get("shortfalls") and peaks["peak_reserved"] <= peaks["capacity"],
        "first_shortfall": ledger.get("first_shortfall") or None,
        "at_peak": None,
        "lines": [],
        "timeline": ledger.get("timeline", []),
        "steps": record.get("steps", []),
        "outside_steps": record.get("outside_steps"),
    }
    # A process that was killed may have had a higher peak since it last wrote.
    if ledger.get("peak_allocated") == peaks["peak_allocated"]:
        parts = dict.fromkeys(PARTS, 0)
        lines: dict[tuple[str, int], list[int]] = collections.defaultdict(lambda: [0, 0])
        for role, (file, line), size, blocks in ledger["holders"]:
            parts[PARTS[role]] += size
            if PARTS[role] == "activations":
                lines[file, line][0] += size
                lines[file, line][1] += blocks
        parts["fragmentation"] = peaks["peak_reserved"] - peaks["peak_allocated"]
        answer["at_peak"] = parts
        answer["lines"] = [
            {
                "file": relative(file),
                "line": line,
                "source": linecache.getline(file, line).strip()[:200],
                "bytes": size,
                "tensors": blocks,
            }
            for (file, line), (size, blocks) in sorted(lines.items(), key=lambda x: -x[1][0])
        ][:_MOST_LINES]
    return answer


def verdict(report: Mapping[str, Any]) -> str:
    """One or two sentences on whether the job fits."""
    dry, chip = report["dry"], report["chip"]
    if not dry["cards"]:
        return "Nothing was allocated on a card."
    card = dry["cards"][0]
    peak, capacity = (format_size(card[key]) for key in ("peak_reserved", "capacity"))
    if card["peak_reserved"] > card["capacity"]:
        excess = format_size(card["peak_reserved"] - card["capacity"])
        return f"It does not fit: it needs {peak}, {excess} more than the {capacity} of an {chip}."
    if not card["fits"]:
        advice = (
            ""
            if report["settings"]["limits"] == "warn"
            else " With --limits warn, it goes on and finds how much it needs."
        )
        return (
            f"It does not fit the {capacity} of an {chip}: with up to {peak} reserved, there was "
            f"no room for {format_size(card['first_shortfall'])} more.{advice}"
        )
    share = (
        f"{peak} of the {capacity} of an {chip} ({card['peak_reserved'] / card['capacity']:.0%})"
    )
    if dry["fits"] is None:
        return f"No answer: the command failed. Until then, its peak was {share}."
    return f"It fits: the peak is {share}."


def name_of(card: Mapping[str, Any], dry: Mapping[str, Any]) -> str:
    """Such as "npu:0 of rank 0 of 64"."""
    if card["rank"] is None:
        return f"npu:{card['card']}"
    world = f" of {dry['world_size']}" if dry["world_size"] else ""
    return f"npu:{card['card']} of rank {card['rank']}{world}"


def work_of(card: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """The counts of the card's process, each with a title. Equal steps in a row are joined."""
    runs: list[list[Mapping[str, Any]]] = []
    for step in card["steps"]:
        if runs and all(runs[-1][0][key] == step[key] for key in ("flops", "collectives")):
            runs[-1].append(step)
        else:
            runs.append([step])
    for run in runs:
        first, last = run[0]["step"], run[-1]["step"]
        yield (f"step {first}" if first == last else f"each of steps {first} to {last}"), run[0]
    if (rest := card["outside_steps"]) and (rest["flops"] or (rest["collectives"] and not runs)):
        yield ("what follows the last step" if runs else "the whole run"), rest


def describe_work(counts: Mapping[str, Any]) -> Iterator[str]:
    """The FLOPs, and then each kind of collective."""
    yield format_flops(counts["flops"])
    for each in sorted(counts["collectives"], key=lambda each: -each["bytes"]):
        calls = f"{each['calls']} call{'s' * (each['calls'] != 1)}"
        yield f"{each['name']} among {each['ranks']}: {format_size(each['bytes'])} in {calls}"


def lines(report: Mapping[str, Any]) -> Iterator[str]:
    """The answer for the terminal."""
    dry = report["dry"]
    yield f"foothill: dry run. {verdict(report)}"
    if not dry["cards"]:
        return
    card = dry["cards"][0]
    if card["at_peak"]:
        fullest = f", the fullest of {len(dry['cards'])} cards" * (len(dry["cards"]) > 1)
        yield f"At the peak, on {name_of(card, dry)}{fullest}:"
        for part in PARTS:
            yield f"{format_size(card['at_peak'][part]):>13}  {TITLES[part]}"
            for each in card["lines"][: _LINES_IN_TERMINAL * (part == "activations")]:
                yield f"{format_size(each['bytes']):>26}  {short_path(each['file'])}:{each['line']}"
    work = list(work_of(card))
    if work:
        title, counts = max(reversed(work), key=lambda each: each[1]["flops"])
        flops, *collectives = describe_work(counts)
        yield f"Work in {title}: {flops}"
        yield from (f"  {each}" for each in collectives)
    for key, text in (
        ("refusals", "Calls that the chip refuses"),
        ("races", "Races"),
        ("uncomputed", "Lines that used uncomputed values"),
        ("computed", "Large ops that had to be computed"),
    ):
        found = (each for each in report[key] if each["op"] != "allocation")
        if places := list(dict.fromkeys(f"{short_path(x['file'])}:{x['line']}" for x in found)):
            more = f", and {len(places) - 3} more, which --report lists" * (len(places) > 3)
            yield f"{text}: {', '.join(places[:3])}{more}"
    yield LEFT_OUT
