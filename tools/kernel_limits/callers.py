"""The function of op-plugin that each aten overload runs on the aclnn route."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torchgen
import yaml
from torchgen.api import cpp
from torchgen.model import Argument, FunctionSchema

from kernel_limits.sources import CALLERS, Function, Sources, text

_VERSION = "v2.13"
_RECIPES = "op_plugin_functions.yaml"


class Caller(NamedTuple):
    schema: FunctionSchema
    # None if it was not found.
    function: Function | None
    # The table's words for the routes that the op has.
    routes: tuple[str, ...]

    @property
    def source(self) -> str:
        return self.function.unit.path.name if self.function else ""


def _load(path: Path) -> Any:
    return yaml.load(path.read_text(), yaml.CSafeLoader)


def _is_in_version(versions: str | list[str] | None) -> bool:
    if not isinstance(versions, list):
        return versions == "all_version" or _VERSION in (versions or "").split(", ")
    first, last = (99 if each == "newest" else int(each.split(".")[1]) for each in versions)
    return first <= int(_VERSION.split(".")[1]) <= last


def arguments_of(schema: FunctionSchema) -> list[Argument]:
    return [*schema.arguments.flat_non_out, *schema.arguments.out]


def _kind(declaration: str) -> str:
    """Enough of a type to tell overloads apart, from its schema or from its C++."""
    if re.search(r"Tensor(\(.*\))?\??\[|TensorList|List<", declaration):
        return "tensors"
    kinds = ("Tensor", "ScalarType", "Scalar", "Dimname", "Generator")
    return next((kind for kind in kinds if kind in declaration), "other")


class Callers:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._folder = sources.root / CALLERS
        listed = _load(sources.root / "op-plugin/op_plugin/config" / _RECIPES)
        self._entries = {
            entry["func"].partition("(")[0]: entry
            for entry in listed["official"] + listed["autograd"] + listed["custom"]
            if _is_in_version(entry.get("op_api")) or _is_in_version(entry.get("acl_op"))
        }

    def __iter__(self) -> Iterator[Caller]:
        for entry in self._entries.values():
            schema = FunctionSchema.parse(entry["func"])
            routes = {
                "aclnn": _is_in_version(entry.get("op_api")),
                "compiler": _is_in_version(entry.get("acl_op")),
                "internal-formats": _is_in_version(entry.get("internal_format_opapi")),
            }
            function = self._function(entry, schema) if routes["aclnn"] else None
            yield Caller(schema, function, tuple(name for name, has in routes.items() if has))

    def delegates(self) -> Iterator[tuple[FunctionSchema, str]]:
        """The overloads that the vendor leaves to PyTorch, which calls a listed `out=` one."""
        packaged = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
        for entry in _load(packaged):
            target = entry.get("structured_delegate")
            if target in self._entries and entry["func"].partition("(")[0] not in self._entries:
                yield FunctionSchema.parse(entry["func"]), target

    def _function(self, entry: dict[str, Any], schema: FunctionSchema) -> Function | None:
        if "gen_opapi" in entry:
            code = self._generated(entry["gen_opapi"], schema)
            return self._sources.parse(self._folder / _RECIPES, code).functions["op"][0]
        wanted = [_kind(str(each.type)) for each in arguments_of(schema)]
        found = [
            function
            for function in self._sources.callers[cpp.name(schema)]
            if [_kind(text(each)) for each in function.parameters] == wanted
        ]
        return found[0] if len(found) == 1 else None

    def _generated(self, recipe: dict[str, Any], schema: FunctionSchema) -> str:
        """The C++ that op-plugin's build writes from a recipe, as far as checks depend on it."""
        names = [each.name for each in arguments_of(schema)]
        lines = []
        results = {key: each for key, each in recipe.items() if key != "new_params"}
        if parent := recipe.get("structured_inherit"):
            inherited = self._entries[parent]
            outs = [each.name for each in FunctionSchema.parse(inherited["func"]).arguments.out]
            recipe = inherited.get("gen_opapi", {})
            results = {name: recipe.get(name) for name in outs}
            if schema.name.name.inplace:
                lines, results = [f"auto {outs[0]} = {names[0]};"], {}
        else:
            results = {key: each for key, each in results.items() if isinstance(each, dict)}
            outs = list(results)
        if "exec" not in recipe:
            return "void op() {}"
        if tensor := recipe.get("integral_identity_tensor"):
            lines.append(f"if (isIntegralType({tensor}.scalar_type(), false)) return;")
        lines += [f"auto {name} = {each};" for name, each in recipe.get("new_params", {}).items()]
        for name, result in results.items():
            dtype = (result or {}).get("dtype", "unknown")
            if name not in names:
                lines.append(f"auto {name} = apply_tensor(sizes, {dtype});")
        for scalar in recipe.get("cpu_scalar_op", ()):
            lines.append(f"if (IsCPUScalar({scalar['param']})) return;")
        launch = recipe["exec"]
        if "," not in launch:
            launch = ", ".join([launch, *names, *(name for name in outs if name not in names)])
        parameters = ", ".join(f"T {name}" for name in names)
        return f"void op({parameters}) {{ {' '.join(lines)} EXEC_NPU_CMD({launch}); }}"
