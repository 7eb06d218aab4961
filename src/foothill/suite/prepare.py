"""`foothill suite prepare`: a folder with PyTorch's tests, patched in full or not made at all."""

from __future__ import annotations

import argparse
import codecs
import dataclasses
import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from foothill.suite import files, progress
from foothill.suite.errors import SuiteError

_UPSTREAM = "https://github.com/pytorch/pytorch.git"
RECORD = "prepared.json"
_PATCHED_TORCH = "patched_torch"


@dataclasses.dataclass(frozen=True)
class Preparation:
    """What `prepare` did to a checkout: how many patches, and where the patched torch is."""

    patch_count: int = 0
    torch_path: Path | None = None

    @classmethod
    def beside(cls, test_dir: Path) -> Preparation:
        """The record in the test folder or its parent. Without one, nothing was patched."""
        for root in (test_dir, test_dir.parent):
            if (root / RECORD).is_file():
                record = files.read_object(root / RECORD)
                patched = root / _PATCHED_TORCH if record.get("torch_patches") else None
                if patched and not (patched / "torch" / "lib").is_dir():
                    raise SuiteError(f"{patched} was made on another machine. Prepare it here.")
                return cls(record.get("patch_count", 0), patched)
        return cls()


def prepare(arguments: argparse.Namespace) -> bool:
    """Fetches and patches a checkout. The output folder changes only if every step works."""
    output = arguments.output_dir.resolve()
    if output.exists() and not (output / RECORD).is_file() and any(output.iterdir()):
        raise SuiteError(f"{output} holds files that `prepare` did not make. Name another folder.")
    test_patches = _find_patches(arguments.patches, for_torch=False)
    torch_patches = _find_patches(arguments.torch_patches, for_torch=True)
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=f".{output.name}.") as scratch:
        tree = Path(scratch, "new")
        record = _fetch(arguments.repo or _UPSTREAM, arguments.ref or None, tree, output)
        _apply(test_patches, tree)
        record["test_patches"] = record.get("test_patches", []) + _names(test_patches)
        if torch_patches:
            _copy_torch(tree / _PATCHED_TORCH / "torch", torch_patches)
            _apply(torch_patches, tree / _PATCHED_TORCH)
        record["torch_patches"] = _names(torch_patches)
        count = record["patch_count"] = len(record["test_patches"]) + len(torch_patches)
        files.write_object(tree / RECORD, record)
        if output.exists():
            output.rename(Path(scratch, "old"))
        tree.rename(output)
    files.append_to_github_file("GITHUB_OUTPUT", [f"patch_count={count}"])
    progress.say(f"Prepared {output} with {count} {'patch' if count == 1 else 'patches'}")
    return True


def _names(patches: list[Path]) -> list[str]:
    return [str(patch) for patch in patches]


def _find_patches(folder: Path | None, *, for_torch: bool) -> list[Path]:
    """The patches for torch, or for the tests. The vendor keeps both kinds in one folder."""
    if folder is None:
        return []
    if not folder.is_dir():
        raise SuiteError(f"the patch folder {folder} does not exist")
    torch_folder = folder / "torch"
    return [
        path
        for path in sorted(folder.rglob("*"), key=str)
        if path.suffix in (".patch", ".diff") and path.is_file()
        if not torch_folder.is_dir() or path.is_relative_to(torch_folder) == for_torch
    ]


def _fetch(repo: str, ref: str | None, tree: Path, output: Path) -> dict[str, Any]:
    local = Path(repo).expanduser().resolve()
    if local.is_dir() and ref is None and not (local / "HEAD").is_file():
        if local.is_relative_to(output):
            raise SuiteError(f"--output-dir {output} would replace {local}. Name another folder.")
        own = {output, tree.parent, local / _PATCHED_TORCH}

        def left_out(folder: str, names: list[str]) -> list[str]:
            return [name for name in names if name == ".git" or Path(folder, name) in own]

        shutil.copytree(local, tree, symlinks=True, ignore=left_out)
        earlier = files.read_object(tree / RECORD) if (tree / RECORD).is_file() else {}
        return {"repo": str(local)} | earlier

    ref = ref or "v" + importlib.metadata.version("torch").partition("+")[0]
    source = str(local) if local.is_dir() else repo
    tree.mkdir()
    _git(tree, "init", "--quiet")
    try:
        _git(tree, "fetch", "--quiet", "--depth=1", "--", source, ref)
        commit = "FETCH_HEAD"
    except SuiteError as error:
        if not re.fullmatch("[0-9a-f]{4,40}", ref):
            raise SuiteError(f"cannot fetch {ref!r} from {repo}: {error}") from None
        # A server gives out a commit by its whole name at best.
        _git(tree, "fetch", "--quiet", "--tags", "--", source, "refs/heads/*:refs/remotes/all/*")
        commit = ref
    _git(tree, "checkout", "--quiet", "--detach", commit)
    return {"repo": repo, "ref": ref, "commit": _git(tree, "rev-parse", "HEAD")}


def _git(tree: Path, *arguments: str) -> str:
    return _tool(["git", *arguments], tree)


def _tool(command: list[str], folder: Path, given: bytes = b"") -> str:
    if shutil.which(command[0]) is None:
        raise SuiteError(f"prepare needs the program `{command[0]}`")
    environment = os.environ | {"GIT_TERMINAL_PROMPT": "0"}
    done = subprocess.run(command, cwd=folder, input=given, capture_output=True, env=environment)
    if done.returncode != 0:
        raise SuiteError((done.stdout + done.stderr).decode(errors="replace").strip())
    return done.stdout.decode(errors="replace").strip()


def _apply(patches: list[Path], tree: Path) -> None:
    for patch in patches:
        content = patch.read_bytes().removeprefix(codecs.BOM_UTF8)
        try:
            _tool(["patch", "-p1", "-f", "--no-backup-if-mismatch", "-r", "-"], tree, content)
        except SuiteError as error:
            raise SuiteError(f"{patch} does not apply, so nothing was changed:\n{error}") from None


def _copy_torch(copy: Path, patches: list[Path]) -> None:
    """Copies the installed torch, but links `lib`: it is huge, and relies on relative paths."""
    spec = importlib.util.find_spec("torch")
    assert spec is not None and spec.origin is not None
    original = Path(spec.origin).parent
    for patch in patches:
        if re.search(rb"^(?:\+\+\+|---) [^/\s]+/torch/lib/", patch.read_bytes(), re.MULTILINE):
            raise SuiteError(f"{patch} changes torch/lib, which the copy shares with the original")
    shutil.copytree(
        original, copy, ignore=lambda folder, _: ["lib"] if Path(folder) == original else []
    )
    (copy / "lib").symlink_to(original / "lib")
