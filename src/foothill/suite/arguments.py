"""The flags of `foothill suite`. Each command takes those of the vendor's script."""

from __future__ import annotations

import argparse
import functools
import math
import os
import re
from collections.abc import Callable
from pathlib import Path

from foothill._base import options
from foothill.suite import limits

_USUAL_WORKERS = 4


def parser() -> argparse.ArgumentParser:
    """The parser of `foothill suite` and all its commands."""
    root = argparse.ArgumentParser(
        prog="foothill suite", description="Run PyTorch's own tests against a device, unpatched."
    )
    commands = root.add_subparsers(dest="command", required=True)
    for name, (summary, add_flags) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        add_flags(command)
        command.add_argument("--verbose", "-v", action="store_true", help="say more")
        command.add_argument("--exit-zero", action="store_true", help="exit with 0 on failures")
    return root


def _path(text: str) -> Path | None:
    """A workflow passes an empty string for an input that was left out."""
    return Path(text).expanduser() if text else None


def _required_path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("expected a path, but got an empty string")
    return Path(text).expanduser()


def _count(text: str, most: int = 10**9) -> int:
    if not re.fullmatch("[0-9]{1,10}", text.strip()) or not 1 <= int(text) <= most:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 to {most}, not {text!r}")
    return int(text)


_shards = functools.partial(_count, most=limits.SHARDS)
_workers = functools.partial(_count, most=limits.WORKERS)


def _seconds(text: str) -> float:
    try:
        seconds = float(text.strip().removesuffix("s"))
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise argparse.ArgumentTypeError(f"expected a number of seconds above 0, not {text!r}")
    return seconds


def _test_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--test-dir", type=_required_path, required=True, help="PyTorch's `test` folder"
    )


def _rules(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--case-paths-config",
        type=_path,
        metavar="YAML",
        help="`whitelist` and `blacklist` of paths",
    )


def _baseline(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--baseline", type=_path, help="an earlier run or report to compare with")


def _device(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the device").add_argument
    add("--device", default="npu", help="a type of PyTorch device (default: npu)")
    add(
        "--emulator",
        choices=("auto", "always", "never"),
        default="auto",
        help="when to emulate the npu (default: auto, if none is present)",
    )
    for option in options.DEVICE_OPTIONS:
        add(f"--{option.name}", help=f"as for `foothill run`: {option.meaning}")


def _importing(parser: argparse.ArgumentParser) -> None:
    _device(parser)
    add = parser.add_argument_group("importing tests").add_argument
    add("--default-device", action="store_true", help="make it the default in plain test classes")
    add("--no-cuda-alias", dest="cuda_alias", action="store_false", help="leave CUDA's names alone")
    add("--slow", action="store_true", help="run slow tests too, and every bundled sample")
    add("--import-timeout", type=_seconds, default=300, help="seconds for a file (default: 300)")


def _running(parser: argparse.ArgumentParser, workers: int) -> None:
    add = parser.add_argument
    add("--test-files", help="files between commas; `test/` and `.py` are optional")
    add("--case", action="append", default=[], metavar="ID", help="only these; * is any text")
    add("--quick-test", type=_count, metavar="N", help="only the first N cases of a shard")
    add("--one-in", type=_count, default=1, metavar="N", help="only a fixed Nth of the cases")
    add("--disabled-testcases", type=_path, metavar="JSON", help="cases to skip")
    add("--expected-failures", type=_path, metavar="YAML", help="cases that must fail, and why")
    add("--report-dir", type=_required_path, default="test-reports", help="(default: %(default)s)")
    add("--max-workers", type=_workers, default=workers, help="(default: %(default)s)")
    add("--timeout", type=_seconds, default=1200, help="seconds for a case (default: 1200)")
    add("--resume", action="store_true", help="run only the cases that have no result yet")
    add("--isolate", action="store_true", help="give every case a fresh process")
    add(
        "--no-op-counts", dest="count_ops", action="store_false", help="do not watch the dispatcher"
    )
    _importing(parser)


def _prepare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--repo", help="a git repository, or a folder to copy (default: PyTorch's)")
    add("--ref", help="a tag, branch or commit (default: the installed torch's tag)")
    add("--output-dir", type=_required_path, default="pytorch-src", help="(default: %(default)s)")
    add("--patches", type=_path, metavar="FOLDER", help="patches for the checkout")
    add("--torch-patches", type=_path, metavar="FOLDER", help="patches for a copy of torch")


def _discover(parser: argparse.ArgumentParser) -> None:
    _test_dir(parser)
    _rules(parser)
    add = parser.add_argument
    add("--test-type", choices=("regular", "distributed"), default="regular")
    add("--output", type=_path, help="a file for the list (default: standard output)")
    add("--metadata-output", type=_path, help="a file for the counts")


def _collect(parser: argparse.ArgumentParser) -> None:
    _test_dir(parser)
    _rules(parser)
    add = parser.add_argument
    add("--output-dir", type=_required_path, required=True, help="the folder for the shards' lists")
    add("--distributed-shards", type=_shards, default=2, help="(default: %(default)s)")
    add("--regular-shards", type=_shards, default=5, help="(default: %(default)s)")
    add("--durations", type=_path, help="an earlier run or report, to balance the shards by")
    add("--error-log-dir", type=_path, help="(default: collection_errors in the output folder)")
    add("--parallel", type=_workers, help="files imported at once (default: one for each core)")
    _importing(parser)


def _run(parser: argparse.ArgumentParser) -> None:
    _test_dir(parser)
    parser.add_argument("--cases-json", type=_path, help="a shard's list, from `collect`")
    _running(parser, _USUAL_WORKERS)


def _report(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--reports-root", type=_required_path, required=True, help="shards' folders, or JUnit XML")
    for kind in ("markdown", "json", "html"):
        add(
            f"--output-{kind}",
            type=_path,
            help="(default: beside the other outputs, or the results)",
        )
    add("--shard-matrix-json", help='the shards that must be there: ["dist-1", "reg-2"]')
    add("--cases-summary", type=_path, help="cases_collection_summary.json, from `collect`")
    add("--cases-by-file-dir", type=_path, help="the output folder of `collect`")
    add("--special-reports-root", type=_path, help="a folder with special_test_*.json")
    add("--expected-special-tests-json", help="the names that must be among those")
    _baseline(parser)
    for label in ("pytorch-version", "torch-npu-whl", "patch-count", "docker-image", "runner"):
        add(f"--{label}", help="a label for the report")


def _check(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "test_dir", nargs="?", type=_path, metavar="TEST_DIR", help="(default: the bundled suite)"
    )
    _rules(parser)
    _baseline(parser)
    _running(parser, min(len(os.sched_getaffinity(0)), 4 * _USUAL_WORKERS))


_COMMANDS: dict[str, tuple[str, Callable[[argparse.ArgumentParser], None]]] = {
    "check": ("collect, run and report on this machine", _check),
    "prepare": ("get PyTorch's tests, and apply any patches", _prepare),
    "device": ("check that each card computes", _device),
    "discover": ("list the test files", _discover),
    "collect": ("list the cases, and divide them among shards", _collect),
    "run": ("run one shard, or the named files", _run),
    "report": ("summarise the results of shards", _report),
}
