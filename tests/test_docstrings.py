"""Public names have docstrings. ruff checks public packages; this checks what it cannot see."""

import ast
import inspect
from pathlib import Path

import pytest
import torch

import foothill


def public_definitions(body):
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_"):
            yield node
            if isinstance(node, ast.ClassDef):
                yield from public_definitions(node.body)


def test_in_modules_whose_path_has_an_underscore():
    package = Path(foothill.__file__).parent
    paths = [*package.glob("_*/**/*.py"), *package.glob("*/_*.py")]
    bare = [
        f"{path.relative_to(package)}: {node.name}"
        for path in paths
        if path.parent.name != "checkpoint"
        for node in public_definitions(ast.parse(path.read_text()).body)
        if not ast.get_docstring(node)
    ]
    assert paths and bare == []


@pytest.mark.parametrize("module", [foothill, torch.npu], ids=["foothill", "torch.npu"])
def test_on_everything_that_is_exported(module):
    exported = [getattr(module, name) for name in module.__all__]
    callables = [value for value in exported if inspect.isroutine(value) or inspect.isclass(value)]
    assert callables and [value for value in callables if not value.__doc__] == []
