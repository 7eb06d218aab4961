"""Programs and command lines that ran under release 0.1.0. test_api_schema.py checks its names."""

import json
import sys

from foothill._cli import main
from foothill.suite import arguments


def test_a_program_prints_what_it_printed(project, command):
    printed = command(sys.executable, "device.py", cwd=project).stdout
    assert printed == (project / "device.out").read_text()


def test_the_samples_of_its_manual_run(project, python):
    source = """
        import glob, runpy
        # In this order suite.py is last. It imports transfer_to_npu, which changes the process.
        for path in sorted(glob.glob("manual/*.py")):
            for name, value in runpy.run_path(path, run_name="__main__").items():
                if name.startswith("test_"):
                    value()
        print("the last was", path)
    """
    done = python(source, ["--devices", "2"], cwd=project)
    assert done.stdout.endswith("the last was manual/suite.py\n")


def test_every_command_keeps_its_flags(project):
    def subcommands(parser):
        return parser._subparsers._group_actions[0].choices

    parsers = dict(subcommands(main._parser()))
    parsers |= {f"suite {name}": each for name, each in subcommands(arguments.parser()).items()}
    for name, flags in json.loads((project / "flags.json").read_text()).items():
        assert set(flags.split()) <= parsers[name]._option_string_actions.keys(), name
