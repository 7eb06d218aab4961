"""Rewrites `"cuda"` and `"nccl"` in the tests' own modules, in memory.

Aliasing puts a tensor on the device. Only this makes `x.device.type == "cuda"` hold there.
"""

from __future__ import annotations

import ast
import re
from typing import Any

from foothill._compat import cuda_alias

_MENTION = re.compile(rb"""['",]\s*(?:cuda|nccl)['":,]""")


def mentions_cuda(source: bytes) -> bool:
    """Whether the source may have a literal to rename. It is far quicker than parsing."""
    return _MENTION.search(source) is not None


def rename(tree: ast.Module, device: str) -> None:
    """Changes the literals in `tree` that name CUDA or NCCL to those of `device`."""
    _Renamer(device).visit(tree)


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
        """Keeps CUDA's name in a collection that lists the device too, or it would stand twice."""
        members = node.keys if isinstance(node, ast.Dict) else node.elts
        constants = [member for member in members if isinstance(member, ast.Constant)]
        listed = {member.value for member in constants}
        kept = [(each, each.value) for each in constants if self._new_value(each) in listed]
        self.generic_visit(node)
        for member, value in kept:
            member.value = value
        return node

    visit_List = visit_Tuple = visit_Set = visit_Dict = _visit_choices
