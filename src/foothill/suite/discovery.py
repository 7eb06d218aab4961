"""Finds test files, and applies the lists of `case_paths_ci.yml`."""

from __future__ import annotations

import dataclasses
import fnmatch
import os
import re
import reprlib
from pathlib import Path

from foothill.suite import config
from foothill.suite.cases import kind_of, normal_path
from foothill.suite.errors import SuiteError


@dataclasses.dataclass(frozen=True)
class PathRules:
    """The whitelist and blacklist that choose test files."""

    path: Path | None = None
    whitelist: tuple[str, ...] = ()
    blacklist: tuple[str, ...] = ()

    @classmethod
    def read(cls, path: Path | None) -> PathRules:
        """The rules in a config file, or for None those that select everything."""
        lists: dict[str, list[str]] = {"whitelist": [], "blacklist": []}
        for entry in config.read_entries(path) if path else ():
            key = entry.key.strip().lower()
            if key not in lists:
                raise entry.error(f"expected `whitelist` or `blacklist`, but got {entry.key!r}")
            if not isinstance(entry.value, list | None):
                raise entry.error(f"`{key}` must be a list, with `- ` before each path")
            for index, rule in enumerate(entry.value or ()):
                if not isinstance(rule, str | None):
                    raise entry.error(
                        f"expected a path, but got {reprlib.repr(rule)}. Quote it.", index
                    )
                if rule and rule.strip():
                    lists[key].append(normal_path(rule))
        return cls(path, tuple(lists["whitelist"]), tuple(lists["blacklist"]))

    def selects(self, file: str) -> bool:
        """Whether the file is on the whitelist, if there is one, and not on the blacklist."""
        wanted = not self.whitelist or any(_matches(rule, file) for rule in self.whitelist)
        return wanted and not any(_matches(rule, file) for rule in self.blacklist)


def _matches(rule: str, file: str) -> bool:
    if re.search(r"[*?\[\]]", rule):
        return fnmatch.fnmatchcase(file, rule)
    return file == rule or file.startswith(f"{rule}/")


def checked_folder(test_dir: Path) -> Path:
    """The absolute path of the test folder, which must exist."""
    if not test_dir.is_dir():
        raise SuiteError(f"the test folder {test_dir} does not exist, or is not a folder")
    return test_dir.resolve()


def location(test_dir: Path, file: str) -> Path:
    """Where a file that is named `test/…` lies on disk."""
    return test_dir / file.removeprefix("test/")


def all_files(test_dir: Path) -> list[str]:
    """Every `test_*.py` below the folder, except in hidden folders and virtual environments."""
    found = []
    for folder, folders, names in os.walk(test_dir):
        folders[:] = [name for name in folders if not _is_foreign(Path(folder, name))]
        for name in fnmatch.filter(names, "test_*.py"):
            found.append(f"test/{Path(folder, name).relative_to(test_dir).as_posix()}")
    return sorted(found)


def _is_foreign(folder: Path) -> bool:
    return folder.name.startswith(".") or (folder / "pyvenv.cfg").exists()


def discover(test_dir: Path, kind: str, rules: PathRules) -> tuple[list[str], dict[str, object]]:
    """The selected files of one kind, and counts of what was selected and left out."""
    everything = all_files(test_dir)
    of_kind = [file for file in everything if kind_of(file) == kind]
    selected = [file for file in of_kind if rules.selects(file)]
    return selected, {
        "test_dir": str(test_dir),
        "test_type": kind,
        "total_files": len(everything),
        "type_selected": len(of_kind),
        "type_excluded": len(everything) - len(of_kind),
        "whitelist_entries": len(rules.whitelist),
        "blacklist_entries": len(rules.blacklist),
        "rules_selected": len(selected),
        "rules_excluded": len(of_kind) - len(selected),
        "case_paths_config": str(rules.path or ""),
    }


def named_files(test_dir: Path, names: str) -> list[str]:
    """The files of `--test-files`: between commas, with `test/` and `.py` optional."""
    found = set()
    for name in filter(None, map(str.strip, re.split(r"[,\n]", names))):
        typed = Path(name if name.endswith(".py") else f"{name}.py")
        file = normal_path(str(typed))
        if not location(test_dir, file).is_file() and typed.resolve().is_relative_to(test_dir):
            file = f"test/{typed.resolve().relative_to(test_dir)}"  # As a shell completes it.
        if ".." in file.split("/") or not location(test_dir, file).is_file():
            raise SuiteError(f"--test-files names {name!r}, but {test_dir} has no such file")
        found.add(file)
    if not found:
        raise SuiteError("--test-files names no file")
    return sorted(found)
