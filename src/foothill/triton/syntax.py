"""Rewrites a kernel's source into Python that means what Triton's compiler takes it to mean.

Every operator, call, attribute and test becomes a call of a helper, named with `PREFIX`. So
`a and b` can combine two masks, and no function of Triton's has to be patched for a launch.
"""

from __future__ import annotations

import ast
from collections.abc import Container
from typing import Any

PREFIX = "_foothill_"


def _helper(name: str, place: ast.AST, *arguments: ast.expr) -> ast.Call:
    call = ast.Call(ast.Name(PREFIX + name, ast.Load()), list(arguments), [])
    return ast.copy_location(call, place)


def _no_parameters() -> ast.arguments:
    return ast.arguments(posonlyargs=[], args=[], kwonlyargs=[], kw_defaults=[], defaults=[])


class _Rewriter(ast.NodeTransformer):
    def __init__(self, helpers: Container[str], variables: Container[str]) -> None:
        self._helpers, self._variables = helpers, variables

    def _operator(self, node: ast.expr, op: ast.AST, *operands: ast.expr) -> ast.expr:
        name = type(op).__name__
        if name not in self._helpers or all(isinstance(each, ast.Constant) for each in operands):
            return node
        return _helper(name, node, *operands)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        return self._operator(node, node.op, node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return self._operator(node, node.op, node.operand)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if len(node.ops) > 1:
            return node
        return self._operator(node, node.ops[0], node.left, node.comparators[0])

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        operands = (ast.Lambda(_no_parameters(), self.visit(each)) for each in node.values)
        return _helper("boolean", node, ast.Constant(isinstance(node.op, ast.Or)), *operands)

    def _branch(self, node: Any) -> Any:
        self.generic_visit(node)
        node.test = _helper("truth", node.test, node.test)
        return node

    visit_If = visit_IfExp = visit_While = _branch

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        arguments = (self.visit(each) for each in (node.test, node.msg) if each)
        return ast.copy_location(ast.Expr(_helper("assert", node, *arguments)), node)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return node if node.id in self._variables else _helper("plain", node, node)

    def visit_List(self, node: ast.List) -> ast.expr:
        return ast.copy_location(ast.Tuple(list(map(self.visit, node.elts)), node.ctx), node)

    def visit_ListComp(self, node: ast.ListComp) -> ast.expr:
        targets = [loop.target for loop in node.generators]
        self.generic_visit(node)
        for loop, target in zip(node.generators, targets, strict=True):
            loop.target = target
        return _helper("plain", node, node)

    def _owner(self, node: ast.expr) -> ast.expr:
        """For what a helper makes plain by itself."""
        return node if isinstance(node, ast.Name) else self.visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        return _helper("attribute", node, self._owner(node.value), ast.Constant(node.attr))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        target = node.func
        if isinstance(target, ast.Attribute):
            callee = _helper("method", node, self._owner(target.value), ast.Constant(target.attr))
        else:
            callee = _helper("callee", node, self._owner(target))
        arguments, keywords = map(self.visit, node.args), map(self.visit, node.keywords)
        return ast.copy_location(ast.Call(callee, list(arguments), list(keywords)), node)

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        helper = "unpacked" if isinstance(node.targets[0], ast.Tuple) else "assigned"
        node.value = _helper(helper, node, self.visit(node.value))
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        before = ast.copy_location(ast.parse(ast.unparse(node.target), mode="eval").body, node)
        after = ast.copy_location(ast.BinOp(before, node.op, node.value), node)
        return self.visit_Assign(ast.copy_location(ast.Assign([node.target], after), node))

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt | None:
        if node.value is None:
            return None
        assignment = ast.copy_location(ast.Assign([node.target], node.value), node)
        if not ast.unparse(node.annotation).endswith("constexpr"):
            return self.visit_Assign(assignment)
        assignment.value = self.visit(node.value)
        return assignment


def rewrite(
    definition: ast.FunctionDef, helpers: list[str], variables: Container[str], outer: list[str]
) -> ast.Module:
    """A module that defines `make`, which takes the helpers and then the `outer` names.

    `make` returns the function, without its default values. `variables` are its local names.
    """
    rewriter = _Rewriter(helpers, variables)
    definition.body = [new for old in definition.body if (new := rewriter.visit(old))]
    definition.decorator_list, definition.returns = [], None
    parameters = definition.args
    parameters.defaults, parameters.kw_defaults = [], [None] * len(parameters.kwonlyargs)
    for parameter in ast.walk(parameters):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    # Under its own name, the function would hide a global of that name.
    definition.name = f"{PREFIX}function"
    names = ", ".join([*(PREFIX + helper for helper in helpers), *outer])
    module = ast.parse(f"def make({names}): return {definition.name}")
    module.body[0].body.insert(0, definition)  # type: ignore[attr-defined]
    return ast.fix_missing_locations(module)
