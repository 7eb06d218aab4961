"""Runs the vendor's C++ on all cases at once, to learn which ones no path lets through.

Where a condition is unknown it takes both branches, and what it cannot follow is taken to succeed.
So it may miss a refusal, and does not make one up.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from dataclasses import field as default
from typing import Any, NamedTuple

from tree_sitter import Node

from kernel_limits import library
from kernel_limits.sources import Function, Sources, Unit, declared_name, field, text
from kernel_limits.values import (
    NULL,
    UNKNOWN,
    Cases,
    Tensor,
    Value,
    apply,
    branches,
    restrict,
    truth,
    union,
)

_DEEPEST_CALL = 14
_LITERALS = {"true": True, "false": False, "null": NULL, "nullptr": NULL}


class State(NamedTuple):
    """The cases that reach a point, and the variables there."""

    cases: Cases
    variables: dict[str, Value]


def join(states: list[State]) -> State:
    states = [each for each in states if each.cases]
    if len(states) < 2:
        return states[0] if states else State(0, {})
    variables = {}
    for name, first in states[0].variables.items():
        if all(name in each.variables for each in states):
            is_same = all(each.variables[name] is first for each in states)
            parts = (restrict(each.variables[name], each.cases) for each in states)
            variables[name] = first if is_same else union(parts)
    return State(functools.reduce(int.__or__, (each.cases for each in states)), variables)


@dataclass
class Run:
    """What one call of an op comes to."""

    sources: Sources
    chips: Value
    # The cases that may reach the AI CPU. They are not followed further.
    on_ai_cpu: Cases = 0
    on_ai_core: Cases = 0
    # The cases that may reach each kernel.
    kernels: dict[str, Cases] = default(default_factory=dict)
    stack: list[Function] = default(default_factory=list)


class Frame:
    """One call of a function. `cases` are those that are still running."""

    def __init__(self, run: Run, unit: Unit, cases: Cases, variables: dict[str, Value]) -> None:
        self.run, self.unit, self.cases, self.variables = run, unit, cases, variables
        self.exits: dict[str, list[State]] = {"return": [], "break": [], "continue": []}

    # State

    def state(self, cases: Cases | None = None) -> State:
        return State(self.cases if cases is None else cases, dict(self.variables))

    def resume(self, *states: State) -> None:
        self.cases, variables = join(list(states))
        self.variables = dict(variables)

    def always(self, thing: Any) -> Value:
        return {thing: self.cases}

    def forget(self, name: str) -> None:
        if name in self.variables:
            self.variables[name] = self.always(UNKNOWN)

    def forget_assigned_in(self, node: Node) -> None:
        pattern = r"(\w+)\s*(?:[-+*/|&]?=(?!=)|\+\+|--|\.(?:push|emplace|insert))|(?:\+\+|--)(\w+)"
        for after, before in re.findall(pattern, text(node)):
            self.forget(after or before)

    def either(self, condition: Node, first: Callable[[], Any], second: Callable[[], Any]) -> Value:
        """Runs each branch in the cases that may take it. Returns the union of their values."""
        taken = branches(self.evaluate(condition), self.cases)
        before, values, ends = self.variables, [], []
        for cases, branch in zip(taken, (first, second), strict=True):
            if cases:
                self.resume(State(cases, before))
                values.append(restrict(branch() or {}, self.cases))
                ends.append(self.state())
        self.resume(*ends)
        return union(values)

    @contextlib.contextmanager
    def catching(self, kind: str) -> Iterator[None]:
        outer, self.exits[kind] = self.exits[kind], []
        yield
        self.resume(self.state(), *self.exits[kind])
        self.exits[kind] = outer

    # Statements

    def execute(self, node: Node | None) -> None:
        if node is None or not self.cases:
            return
        match node.type:
            case "compound_statement" | "else_clause":
                self.block(node.named_children)
            case "if_statement":
                self.either(
                    field(node, "condition"),
                    lambda: self.execute(node.child_by_field_name("consequence")),
                    lambda: self.execute(node.child_by_field_name("alternative")),
                )
            case "declaration":
                for each in node.children_by_field_name("declarator"):
                    self.declare(each, text(field(node, "type")))
            case "return_statement" | "break_statement" | "continue_statement":
                result = [self.evaluate(each) for each in node.named_children]
                self.variables["return"] = result[0] if result else self.always(UNKNOWN)
                self.exits[node.type.removesuffix("_statement")].append(self.state())
                self.cases = 0
            case "for_statement" | "for_range_loop" | "while_statement" | "do_statement":
                self.loop(node)
            case "switch_statement":
                self.switch(node)
            case "goto_statement" | "try_statement":
                raise NotImplementedError(node.type)
            case "expression_statement":
                for each in node.named_children:
                    self.evaluate(each)

    def block(self, statements: list[Node]) -> None:
        shadowed = {}
        for each in statements:
            for declarator in each.children_by_field_name("declarator"):
                if (name := declared_name(declarator)) in self.variables:
                    shadowed[name] = self.variables[name]
            self.execute(each)
        self.variables |= shadowed

    def declare(self, node: Node, type_name: str) -> None:
        given = node.child_by_field_name("value")
        is_number = re.search(r"int|size_t|bool", type_name) and "<" not in type_name
        if given is None or given.type == "argument_list":
            value = self.always(UNKNOWN)
        elif given.type == "initializer_list" and is_number and given.named_child_count == 1:
            value = self.evaluate(given.named_children[0])
        else:
            value = self.evaluate(given)
        self.variables[declared_name(node)] = value

    def loop(self, node: Node) -> None:
        """Runs the first turn as it is, and then one that stands for all later ones."""
        condition = node.child_by_field_name("condition")
        if start := node.child_by_field_name("initializer"):
            self.execute(start) if start.type == "declaration" else self.evaluate(start)
        with self.catching("break"):
            for is_first in (True, False):
                if node.type == "for_range_loop":
                    item = apply(library.element, self.cases, self.evaluate(field(node, "right")))
                    self.variables[declared_name(field(node, "declarator"))] = item
                    may_end = item.get(UNKNOWN, 0) if is_first else self.cases
                    self.exits["break"].append(self.state(may_end))
                elif condition and not (is_first and node.type == "do_statement"):
                    self.cases, ending = branches(self.evaluate(condition), self.cases)
                    self.exits["break"].append(self.state(ending))
                with self.catching("continue"):
                    self.execute(field(node, "body"))
                if node.type != "do_statement" or text(field(node, "condition")) != "(0)":
                    self.forget_assigned_in(node)

    def switch(self, node: Node) -> None:
        subject, start = self.evaluate(field(node, "condition")), self.state()
        labels = field(node, "body").named_children
        entering, unmatched = {}, self.cases
        for label in labels:
            if given := label.child_by_field_name("value"):
                equal = functools.partial(library.binary, "==")
                matches = apply(equal, self.cases, subject, self.evaluate(given))
                entering[label], others = branches(matches, self.cases)
                unmatched &= others
        with self.catching("break"):
            if len(entering) == len(labels):
                self.exits["break"].append(self.state(unmatched))
            self.cases = 0
            for label in labels:
                self.resume(self.state(), State(entering.get(label, unmatched), start.variables))
                self.block(label.named_children[label in entering :])

    # Expressions

    def evaluate(self, node: Node) -> Value:
        if not self.cases:
            return {}
        match node.type:
            case "identifier" | "qualified_identifier":
                return self.look_up(text(node))
            case "number_literal":
                whole = re.fullmatch(r"(-?\d+)[uUlL]*", text(node))
                return self.always(int(whole[1]) if whole else UNKNOWN)
            case "parenthesized_expression" | "condition_clause" | "cast_expression":
                return self.evaluate(node.named_children[-1])
            case "comma_expression":
                return [self.evaluate(each) for each in node.named_children][-1]
            case "initializer_list":
                members = [self.evaluate(each) for each in node.named_children]
                if any(len(each) > len(library.CHIPS) for each in members):
                    return self.always(UNKNOWN)
                return apply(lambda *things: things, self.cases, *members)
            case "conditional_expression":
                return self.either(
                    field(node, "condition"),
                    lambda: self.evaluate(field(node, "consequence")),
                    lambda: self.evaluate(field(node, "alternative")),
                )
            case "binary_expression":
                return self.binary(text(field(node, "operator")), node)
            case "unary_expression" | "pointer_expression" | "update_expression":
                return self.unary(text(field(node, "operator")), field(node, "argument"))
            case "assignment_expression":
                return self.assign(node)
            case "subscript_expression":
                return apply(library.element, self.cases, self.evaluate(field(node, "argument")))
            case "lambda_expression":
                self.forget_assigned_in(node)
                return self.always(Function(self.unit, node))
            case "call_expression":
                return self.call(field(node, "function"), field(node, "arguments").named_children)
        return self.always(_LITERALS.get(node.type, UNKNOWN))

    def look_up(self, name: str) -> Value:
        if name in self.variables:
            return self.variables[name]
        name = name.rpartition("::")[2].strip()
        if (known := library.constant(name)) is not UNKNOWN:
            return self.always(known)
        for unit in self.run.sources.visible_from(self.unit):
            if name in unit.constants and (unit is self.unit or unit.path.suffix == ".h"):
                # It is unknown to its own definition.
                scope = Frame(self.run, unit, self.cases, {name: self.always(UNKNOWN)})
                return scope.evaluate(unit.constants[name])
        return self.always(UNKNOWN)

    def binary(self, symbol: str, node: Node) -> Value:
        left, right = field(node, "left"), field(node, "right")
        if symbol == "&&":
            return self.either(left, lambda: self.evaluate(right), lambda: self.always(False))
        if symbol == "||":
            return self.either(left, lambda: self.always(True), lambda: self.evaluate(right))
        operands = self.evaluate(left), self.evaluate(right)
        return apply(functools.partial(library.binary, symbol), self.cases, *operands)

    def unary(self, symbol: str, operand: Node) -> Value:
        value = self.evaluate(operand)
        if symbol == "!":
            negate = {True: False, False: True, UNKNOWN: UNKNOWN}
            return apply(lambda thing: negate[truth(thing)], self.cases, value)
        if symbol == "-":
            return apply(functools.partial(library.binary, "-", 0), self.cases, value)
        if symbol == "*":
            return value
        self.forget(text(operand))
        return self.always(UNKNOWN)

    def assign(self, node: Node) -> Value:
        target, value = field(node, "left"), self.evaluate(field(node, "right"))
        if target.type == "identifier" and text(field(node, "operator")) == "=":
            self.variables[text(target)] = value
            return value
        for name in re.findall(r"\w+", text(target)):
            self.forget(name)
        return self.always(UNKNOWN)

    # Calls

    def call(self, callee: Node, nodes: list[Node]) -> Value:
        if callee.type == "field_expression":
            return self.call_method(field(callee, "argument"), text(field(callee, "field")), nodes)
        full_name = re.sub(r"<.*>|\s", "", text(callee))
        name = full_name.rpartition("::")[2]
        if name == "launch":
            return self.launch(text(nodes[0]), [self.evaluate(each) for each in nodes[1:]])
        arguments = [self.evaluate(each) for each in nodes]
        if name == "run_on_ai_core":
            self.run.on_ai_core |= self.cases
            return self.always(0)
        if name in ("refuse", "run_on_ai_cpu"):
            self.run.on_ai_cpu |= self.cases if name == "run_on_ai_cpu" else 0
            self.cases = 0
            return {}
        if known := library.CHIP_FUNCTIONS.get(full_name) or library.CHIP_FUNCTIONS.get(name):
            return apply(known, self.cases, self.run.chips, *arguments)
        if known := library.FUNCTIONS.get(name):
            with contextlib.suppress(TypeError):  # Another function of that name.
                return apply(known, self.cases, *arguments)
        if callee.type == "lambda_expression" or name in self.variables:
            candidates = list(self.evaluate(callee))
        else:
            candidates = self.functions_named(full_name, len(nodes))
        start, values, ends = self.state(), [], []
        for function in candidates or [UNKNOWN]:  # Any of several overloads may be the one.
            self.resume(start)
            try:
                values.append(self.enter(function, arguments, nodes))
            except NotImplementedError:
                values.append(self.call_unknown(nodes))
            ends.append(self.state())
        self.resume(*ends)
        return union(values)

    def functions_named(self, full_name: str, count: int) -> list[Any]:
        namespace, _, name = full_name.rpartition("::")
        if namespace.split("::")[0] in ("at", "acl_op", "std", "c10"):
            return []
        for unit in self.run.sources.visible_from(self.unit):
            found = [each for each in unit.functions.get(name, ()) if each.takes(count)]
            if found and not (namespace == "l0op" and unit.path.name.startswith("aclnn_")):
                return found
        others = self.run.sources.callers.get(name, ()) if namespace == "op_api" else ()
        return [each for each in others if each.takes(count)]

    def call_unknown(self, nodes: list[Node]) -> Value:
        """It may change any variable that it gets, though not what a tensor's dtype or rank is."""
        for name in map(text, nodes):
            if not any(isinstance(thing, Tensor) for thing in self.variables.get(name, ())):
                self.forget(name)
        return self.always(UNKNOWN)

    def call_method(self, receiver: Node, name: str, nodes: list[Node]) -> Value:
        operands = [self.evaluate(each) for each in (receiver, *nodes)]
        if library.knows_method(name):
            with contextlib.suppress(TypeError):  # Another method of that name.
                return apply(functools.partial(library.method, name), self.cases, *operands)
        if re.match(
            r"Set(Data|View)|push|emplace|insert|erase|clear|Append|.*(size|squeeze)_$", name
        ):
            self.forget(text(receiver))
        return self.call_unknown(nodes)

    def launch(self, kernel: str, arguments: list[Value]) -> Value:
        self.run.kernels[kernel] = self.run.kernels.get(kernel, 0) | self.cases
        function = self.run.sources.kernel(kernel)
        arguments += [self.always(UNKNOWN)] * 2  # For the workspace and the executor.
        if function and function.takes(len(arguments)):
            with contextlib.suppress(NotImplementedError):
                status = self.enter(function, arguments, [])
                _, self.cases = branches(status, self.cases)
        return self.always(UNKNOWN)

    def enter(self, function: Any, arguments: list[Value], nodes: list[Node]) -> Value:
        """Raises NotImplementedError for what it cannot follow."""
        stack = self.run.stack
        if function in stack or len(stack) > _DEEPEST_CALL:
            raise NotImplementedError("recursion")
        if not isinstance(function, Function) or function.node.has_error:
            raise NotImplementedError("no source")
        names = [declared_name(each) for each in function.parameters]
        captured = self.variables if function.node.type == "lambda_expression" else {}
        given = dict.fromkeys(names, self.always(UNKNOWN)) | dict(
            zip(names, arguments, strict=False)
        )
        frame = Frame(self.run, function.unit, self.cases, captured | given)
        stack.append(function)
        try:
            frame.execute(field(function.node, "body"))
        finally:
            stack.pop()
        frame.variables["return"] = frame.always(UNKNOWN)
        self.cases, variables = join([frame.state(), *frame.exits["return"]])
        for parameter, name, node in zip(function.parameters, names, nodes, strict=False):
            is_reference = re.match(r"(?!const [^*]*$).*&", text(parameter), re.DOTALL)
            if is_reference and self.cases and text(node) in self.variables:
                self.variables[text(node)] = variables[name]
        return variables.get("return", {})
