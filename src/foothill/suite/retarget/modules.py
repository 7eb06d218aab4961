"""Imports the tests' own modules, with their literals renamed, and compiles each once a worker."""

from __future__ import annotations

import ast
import contextlib
import hashlib
import importlib.abc
import importlib.machinery
import marshal
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from types import CodeType
from typing import TYPE_CHECKING

from foothill.suite.retarget import literals

if TYPE_CHECKING:
    import pytest


class Finder(importlib.abc.MetaPathFinder):
    """Finds the modules below the test folder.

    `device` is what CUDA stands for, if anything. With `config`, asserts are pytest's.
    """

    def __init__(self, test_dir: Path, device: str | None, config: pytest.Config | None) -> None:
        self._test_dir, self._device = test_dir, device
        rewrites = config is not None and config.known_args_namespace.assertmode == "rewrite"
        self._config = config if rewrites else None
        self._cache = Path(tempfile.gettempdir())

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        """A spec that loads the module through `code`, or None to leave it to other finders."""
        if fullname.partition(".")[0] in ("torch", "foothill"):
            return None
        spec = importlib.machinery.PathFinder.find_spec(fullname, path)
        if spec is None or not spec.origin or not self._takes(Path(spec.origin)):
            return None
        spec.loader = _Loader(fullname, spec.origin, self)
        return spec

    def _takes(self, path: Path) -> bool:
        if not path.is_relative_to(self._test_dir) or "site-packages" in path.parts:
            return False
        if path.suffix != ".py" or not path.is_file():
            return False
        if sys.dont_write_bytecode and path.name.startswith("test_"):  # Nothing else would keep it.
            return True
        return self._device is not None and literals.mentions_cuda(path.read_bytes())

    def code(self, source: bytes, path: str) -> CodeType:
        """Compiles a module. The result is cached in the worker's scratch folder, because a run
        without the suite would pick up a `.pyc`."""
        key = hashlib.sha256(ascii((path, self._config is None)).encode() + source).hexdigest()
        cached = self._cache / f"{key}.code"
        with contextlib.suppress(OSError, EOFError, ValueError):  # A part of a file is refused.
            return marshal.loads(cached.read_bytes())  # type: ignore[no-any-return]
        code = self._compile(source, path)
        with contextlib.suppress(OSError), cached.open("xb") as stream:
            marshal.dump(code, stream)
        return code

    def _compile(self, source: bytes, path: str) -> CodeType:
        tree = ast.parse(source, path)
        if self._device is not None and literals.mentions_cuda(source):
            literals.rename(tree, self._device)
        if self._config is not None:
            from _pytest.assertion.rewrite import rewrite_asserts

            rewrite_asserts(tree, source, path, self._config)
        return compile(tree, path, "exec", dont_inherit=True)


class _Loader(importlib.machinery.SourceFileLoader):
    def __init__(self, name: str, path: str, finder: Finder) -> None:
        super().__init__(name, path)
        self._finder = finder

    def get_code(self, fullname: str) -> CodeType:
        return self._finder.code(self.get_data(self.path), self.path)
