"""The HTML page: one file, which loads nothing else."""

from __future__ import annotations

import json
from pathlib import Path

import jinja2

from foothill.suite import cases, files, text
from foothill.suite.report import overview
from foothill.suite.report.summary import TITLES, Summary

_STATUSES = (*cases.BAD, cases.NOT_EXECUTED, "passed", "skipped")
_MOST_LOGS = 2000
_LOG_SIZE = 6000
_MESSAGE_SIZE = 400


def write(summary: Summary, path: Path) -> None:
    """Writes the page, with its style, script and data in it."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"duration": text.duration, "number": "{:,}".format}
    # With no `<` in it, nothing in the data can end its element or begin a comment.
    data = json.dumps(_data(summary), separators=(",", ":")).replace("<", "\\u003c")
    parts = environment.get_template("page.html").generate(
        summary=summary, facts=overview.facts(summary), count_keys=cases.COUNT_KEYS, data=data
    )
    with files.replacing(path) as stream:
        stream.writelines(parts)


def _data(summary: Summary) -> dict[str, object]:
    """A column for each field, failures first, with each distinct text stored once."""
    results = [result for file in sorted(summary.by_file) for result in summary.by_file[file]]
    results.sort(key=lambda result: _STATUSES.index(result.status))
    row_of = {id(result): row for row, result in enumerate(results)}
    texts = {"": 0}

    def stored(value: str) -> int:
        return texts.setdefault(value, len(texts))

    details: dict[int, tuple[str, str]] = {}
    for shard in summary.shards:
        for result in shard.results:
            if (result.is_bad or result.rerun) and len(details) < _MOST_LOGS:
                log = text.printable(shard.end_of_log(result, _LOG_SIZE))
                details[row_of[id(result)]] = (result.command, log)
    messages = (result.expected_failure or result.message for result in results)
    return {
        "statuses": _STATUSES,
        "status": [_STATUSES.index(result.status) for result in results],
        "file": [stored(result.file) for result in results],
        "name": [result.nodeid[len(result.file) :] for result in results],
        "seconds": [round(result.duration, 3) for result in results],
        "ops": [result.device_ops for result in results],
        "message": [stored(text.shortened(message, _MESSAGE_SIZE)) for message in messages],
        "texts": list(texts),
        "details": details,
        "causes": [(cause, [row_of[id(r)] for r in each]) for cause, each in summary.causes],
        "lists": [
            (TITLES[key], [row_of[id(r)] for r in each]) for key, each in summary.lists.items()
        ],
    }
