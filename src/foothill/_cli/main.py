"""The `foothill` command."""

from __future__ import annotations

import argparse
import shlex
import sys
from collections.abc import Sequence

from foothill._base import options
from foothill._cli import api_lookup, info, launch, patch_list
from foothill._startup import activation

_UNSET = {"memory": "the chip's", "rank": "0", "config": "the nearest pyproject.toml"}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command, and returns its exit code."""
    argv = sys.argv[1:] if argv is None else argv
    if argv[:1] == ["suite"]:
        from foothill.suite import cli

        return cli.main(argv[1:])
    arguments = _parser().parse_args(argv)
    given = {option.name: getattr(arguments, option.name) for option in options.OPTIONS}
    given = options.with_project_file(given)
    try:
        if arguments.action == "info":
            if arguments.api is not None:
                return api_lookup.show(arguments.api)
            if arguments.chips:
                return info.show_chips()
            return patch_list.show() if arguments.patches else info.show(given)
        variables = activation.environment(given)
        if arguments.action == "run":
            return _run(arguments.command, variables)
    except options.OptionError as error:
        print(f"foothill: {error}", file=sys.stderr)
        return 2
    for name, value in variables.items():
        print(f"export {name}={shlex.quote(value)}")
    return 0


def _parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    defaults = options.Options()
    for option in options.OPTIONS:
        default = getattr(defaults, option.name) or _UNSET.get(option.name, "none")
        if option.is_switch:
            meaning = f"{option.meaning} (or set {option.variable}=1)"
            shared.add_argument(option.flag, action="store_true", default=None, help=meaning)
            continue
        shared.add_argument(
            option.flag,
            action="append" if option.name == "allow" else "store",
            help=f"{option.meaning}: {option.accepts()} (default: {option.variable}, or {default})",
        )
    parser = argparse.ArgumentParser(
        prog="foothill", description="Run code written for torch_npu on an emulated Ascend card."
    )
    parser.add_argument("--version", action="version", version=f"foothill {info.version()}")
    actions = parser.add_subparsers(dest="action", required=True)
    run = actions.add_parser(
        "run",
        parents=[shared],
        help="run a command, and its children, with the device",
        usage="foothill run [OPTIONS] -- COMMAND...",
    )
    run.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND")
    actions.add_parser("env", parents=[shared], help="print that environment as shell exports")
    about = actions.add_parser(
        "info", parents=[shared], help="show versions, devices and any problem"
    )
    instead = about.add_mutually_exclusive_group()
    instead.add_argument(
        "--patches", action="store_true", help="list Foothill's changes to PyTorch instead"
    )
    instead.add_argument("--chips", action="store_true", help="list the chips of --chip instead")
    instead.add_argument(
        "--api", metavar="NAME", help="say whether Foothill and the vendor's torch_npu have a name"
    )
    actions.add_parser("suite", help="run PyTorch's own tests against a device")
    return parser


def _run(command: list[str], variables: dict[str, str]) -> int:
    if command[:1] == ["--"]:
        command = command[1:]
    if not command or not command[0]:
        print("foothill: nothing to run. Try: foothill run -- python train.py", file=sys.stderr)
        return 2
    return launch.run(command, variables)
