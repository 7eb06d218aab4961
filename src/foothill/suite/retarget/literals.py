"""Rewrites `"cuda"` and `"nccl"` in the tests' own modules, in memory, as they are imported.

Aliasing puts a tensor on the device. Only this makes `x.device.type == "cuda"` hold there.
"""

from __future__ import annotations

import ast
import importlib.abc
import importlib.machinery
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from types import CodeType
from typing import TYPE_CHECKING, Any

from foothill import cuda_alias

if TYPE_CHECKING:
    import pytest

_MENTION = re.compile(rb"""['",]\s*(?:cuda|nccl)['":,]""")


def install(test_dir: Path, device: str, config: pytest.Config | None) -> None:
    sys.meta_path.insert(0, _Finder(test_dir, device, config))


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self, test_dir: Path, device: str, config: pytest.Config | None) -> None:
        self._test_dir, self._device, self._config = test_dir, device, config

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname.partition(".")[0] in ("torch", "foothill"):
            return None
        spec = importlib.machinery.PathFinder.find_spec(fullname, path)
        if spec is None or not spec.origin or not spec.origin.endswith(".py"):
            return None
        source = Path(spec.origin)
        if not source.is_relative_to(self._test_dir) or "site-packages" in source.parts:
            return None
        if not source.is_file() or not _MENTION.search(source.read_bytes()):
            return None
        spec.loader = _Loader(fullname, spec.origin, self._device, self._config)
        return spec


class _Loader(importlib.machinery.SourceFileLoader):
    def __init__(self, name: str, path: str, device: str, config: pytest.Config | None) -> None:
        super().__init__(name, path)
        self._device, self._config = device, config

    def get_code(self, fullname: str) -> CodeType:
        """Neither reads nor writes a `.pyc`, which a run without the suite would share."""
        source = self.get_data(self.path)
        tree = _Renamer(self._device).visit(ast.parse(source, self.path))
        if self._config is not None and self._config.known_args_namespace.assertmode == "rewrite":
            from _pytest.assertion.rewrite import rewrite_asserts

            rewrite_asserts(tree, source, self.path, self._config)
        return compile(tree, self.path, "exec", dont_inherit=True)


class _Renamer(ast.NodeTransformer):
    def __init__(self, device: str) -> None:
        self._device = device

    def _new_value(self, node: ast.AST | None) -> object:
        value = node.value if isinstance(node, ast.Constant) else None
        return cuda_alias.renamed(value, self._device) if isinstance(value, str) else value

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        node.value = self._new_value(node)  # type: ignore[assignment]
        return node

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        # What CUDA cannot do says nothing about the device, and the class would vanish unseen.
        return node if node.arg == "except_for" else self.generic_visit(node)

    def _visit_choices(self, node: ast.List | ast.Tuple | ast.Set | ast.Dict) -> Any:
        """Where the device is listed beside CUDA, renaming would list it twice."""
        members = node.keys if isinstance(node, ast.Dict) else node.elts
        constants = [member for member in members if isinstance(member, ast.Constant)]
        listed = {member.value for member in constants}
        kept = [(each, each.value) for each in constants if self._new_value(each) in listed]
        self.generic_visit(node)
        for member, value in kept:
            member.value = value
        return node

    visit_List = visit_Tuple = visit_Set = visit_Dict = _visit_choices
