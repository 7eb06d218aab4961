"""Finds and parses the C++ of the vendor's repositories."""

from __future__ import annotations

import functools
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

REPOSITORIES = ("op-plugin", "ops-math", "ops-nn", "ops-cv")
CALLERS = "op-plugin/op_plugin/ops/opapi"
_NOT_SHIPPED = {"tests", "test", "experimental", "examples", "stub", "op_kernel", "aclops", "dvm"}
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"]+)[>"].*$', re.MULTILINE)
_DEFINE = re.compile(r"^#define(?:.*\\\n)*.*\n", re.MULTILINE)

# What the macros of headers that are not in these repositories mean for a check.
_MACROS = """
#define VERSION_BETWEEN(first, last) (first <= 213 && 213 <= last)
#define VERSION_NEWEST 999
#define CHECK_RET(condition, result) if (!(condition)) { return result; }
#define CHECK_COND(condition, result, ...) if (!(condition)) { return result; }
#define OP_CHECK(condition, log, leave) if (!(condition)) { leave; }
#define TORCH_CHECK(condition, ...) if (!(condition)) { refuse(); }
#define AT_ERROR(...) refuse()
#define EXEC_NPU_CMD(kernel, ...) launch(kernel, __VA_ARGS__)
#define EXEC_NPU_CMD_SYNC(kernel, ...) launch(kernel, __VA_ARGS__)
#define EXEC_NPU_NO_FORMAT_CHECK_CMD(kernel, ...) launch(kernel, __VA_ARGS__)
#define ADD_TO_LAUNCHER_LIST_AICORE(...) run_on_ai_core()
#define ADD_TO_LAUNCHER_LIST_AICPU(...) run_on_ai_cpu()
#define ACLNN_API
#define C10_UNLIKELY(condition) (condition)
#define unlikely(condition) (condition)
#define likely(condition) (condition)
"""
_MACROS += "".join(f"#define V2R{minor} {200 + minor}\n" for minor in range(30))
_WITHOUT_EFFECT = """OP_LOGE OP_LOGW OP_LOGI OP_LOGD L0_DFX L2_DFX_PHASE_1 OP_TYPE_REGISTER
OP_CHECK_COMM_INPUT DO_COMPATIBILITY DO_MATMUL_COMPATIBILITY ASCEND_LOGI ASCEND_LOGW ASCEND_LOGD
FLOP_COUNT TORCH_NPU_WARN TORCH_NPU_WARN_ONCE"""
_MACROS += "".join(f"#define {name}(...)\n" for name in _WITHOUT_EFFECT.split())

_PARSER = Parser(Language(tree_sitter_cpp.language()))


def text(node: Node) -> str:
    return (node.text or b"").decode()


def field(node: Node, name: str) -> Node:
    child = node.child_by_field_name(name)
    if child is None:
        raise NotImplementedError(f"{node.type} has no {name}")
    return child


def inner_declarator(node: Node) -> Node | None:
    if node.type == "reference_declarator":
        return node.named_children[-1]
    return node.child_by_field_name("declarator")


def declared_name(node: Node) -> str:
    while inner := inner_declarator(node):
        node = inner
    return text(node)


class Unit:
    """One file: its functions and its constants, by name."""

    def __init__(self, path: Path, code: str, macros: str) -> None:
        self.path = path
        self.includes = _INCLUDE.findall(code)
        self.functions: dict[str, list[Function]] = defaultdict(list)
        self.constants: dict[str, Node] = {}
        code = code.replace("operator[](", "at(")  # The parser does not know this spelling.
        expanded = subprocess.run(
            ["cpp", "-P", "-w", "-x", "c++"],
            input=(macros + _INCLUDE.sub("", code)).encode(),
            capture_output=True,
            check=False,
        )
        self._collect(_PARSER.parse(expanded.stdout).root_node)

    def _collect(self, node: Node) -> None:
        for child in node.named_children:
            if child.type == "function_definition":
                self.functions[declared_name(child)].append(Function(self, child))
            elif child.type == "declaration" and re.search(r"\bconst(expr)?\b", text(child)):
                for each in child.children_by_field_name("declarator"):
                    if value := each.child_by_field_name("value"):
                        self.constants[declared_name(each)] = value
            elif child.type != "field_declaration_list":
                self._collect(child)


class Function:
    """A function's or a lambda's definition."""

    def __init__(self, unit: Unit, node: Node) -> None:
        self.unit, self.node = unit, node

    @functools.cached_property
    def parameters(self) -> list[Node]:
        node: Node | None = self.node
        while node and not node.child_by_field_name("parameters"):
            node = inner_declarator(node)
        listed = field(node, "parameters").named_children if node else []
        return [each for each in listed if text(each) != "void"]

    def takes(self, count: int) -> bool:
        required = sum(each.type == "parameter_declaration" for each in self.parameters)
        return required <= count <= len(self.parameters)


class Sources:
    """The checkouts in one folder."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._entry_points: dict[str, Path] = {}
        self._units: dict[Path, Unit] = {}
        self._visible: dict[Unit, list[Unit]] = {}
        for path in sorted(path for name in REPOSITORIES for path in _shipped(root / name)):
            self._by_name[path.name].append(path)
            if path.suffix == ".cpp" and "op_api" in path.parts:
                code = path.read_text(errors="replace")
                for kernel in re.findall(r"aclnnStatus\s+(aclnn\w+)GetWorkspaceSize", code):
                    self._entry_points.setdefault(kernel, path)
        headers = self._by_name["op_error_check.h"][:1] + self._by_name["aclnn_check.h"]
        defines = (each for path in headers for each in _DEFINE.findall(path.read_text()))
        self._macros = "".join(defines) + _MACROS

    def unit(self, path: Path) -> Unit:
        if path not in self._units:
            self._units[path] = self.parse(path, path.read_text(errors="replace"))
        return self._units[path]

    def parse(self, path: Path, code: str) -> Unit:
        return Unit(path, code, self._macros)

    def kernel(self, name: str) -> Function | None:
        """The half of an aclnn kernel that checks its arguments, if its source is public."""
        path = self._entry_points.get(name)
        found = self.unit(path).functions.get(f"{name}GetWorkspaceSize") if path else None
        return found[0] if found else None

    @functools.cached_property
    def callers(self) -> dict[str, list[Function]]:
        """op-plugin's functions for the aclnn route, which all see each other."""
        functions = defaultdict(list)
        for path in sorted((self.root / CALLERS).glob("*.cpp")):
            for name, overloads in self.unit(path).functions.items():
                functions[name.removesuffix("_symint")] += overloads
        return functions

    def kernel_source(self, name: str) -> str:
        """Such as "hicann/ops-math math/neg". Empty if the source is not public."""
        if name not in self._entry_points:
            return ""
        repository, group, op, *_ = self._entry_points[name].relative_to(self.root).parts
        return f"hicann/{repository} {group}/{op}"

    def visible_from(self, unit: Unit) -> list[Unit]:
        """The unit, the headers that it includes, and the files that implement those."""
        if unit not in self._visible:
            headers = [unit]
            for each in headers:
                paths = filter(None, (self._header(each.path, name) for name in each.includes))
                headers += [new for new in map(self.unit, paths) if new not in headers]
            bodies = (each.path.with_suffix(".cpp") for each in headers[1:])
            self._visible[unit] = headers + [self.unit(path) for path in bodies if path.exists()]
        return self._visible[unit]

    def _header(self, including: Path, name: str) -> Path | None:
        if (beside := including.parent / name).exists():
            return beside.resolve()
        # A kernel in one repository reaches those of the others through "level0/".
        ending = re.sub(r"^(\.\./|level0/)+", "", name)
        found = [each for each in self._by_name[Path(name).name] if each.match(ending)]
        repository = self.root / including.relative_to(self.root).parts[0]
        own = [each for each in found if each.is_relative_to(repository)] or found
        return own[0] if len(own) == 1 else None


def _shipped(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.is_dir() and path.name not in _NOT_SHIPPED and not path.name.startswith("."):
            yield from _shipped(path)
        elif path.suffix in (".h", ".cpp"):
            yield path
