"""Says that Foothill lacks a vendor's name, however a program asks for it.

The errors keep Python's own types, so `hasattr`, `find_spec` and `except ImportError` go on working
for libraries that probe.
"""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import FrameType, ModuleType
from typing import Any, NoReturn

from foothill._base import vendor_names

_VENDOR_PACKAGES = ("torch.npu.", "torch_npu.")
_OWN_PACKAGES = ("foothill.", "torch_npu.")
_OF_THE_VENDOR = {
    True: "The vendor's torch_npu has it.",
    False: "The vendor's torch_npu has no such public name either.",
    None: "The name is private, and the vendor's torch_npu may or may not have it.",
}


def message(what: str) -> str:
    """The error text for something that Foothill lacks. Of a name, it says if the vendor has it."""
    text = f"foothill does not implement {what}."
    if not vendor_names.has_root(what):
        return text
    vendor = _OF_THE_VENDOR[vendor_names.vendor_has(what)]
    return f"{text} {vendor} For similar names, run: foothill info --api {what}"


class Member:
    """A placeholder for a member of a vendor's class. Reading it raises that error text."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = f"{owner.__name__}.{name}"

    def __get__(self, instance: object, owner: type | None = None) -> NoReturn:
        raise AttributeError(f"{message(self._name)} {_OF_THE_VENDOR[True]}")


def explain() -> None:
    """Makes the vendor's modules raise that error text: those loaded now, and any loaded later."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    for name in sorted(name for name in list(sys.modules) if _is_in(name, _VENDOR_PACKAGES)):
        module = sys.modules[name]
        if _is_in(getattr(module, "__name__", ""), _OWN_PACKAGES):
            _explain_module(name, module)


def _is_in(name: str, packages: tuple[str, ...]) -> bool:
    return f"{name}.".startswith(packages)


def _explain_module(name: str, module: ModuleType) -> None:
    """Gives a module a `__getattr__` that raises Foothill's error, after any of its own."""
    own_getattr = vars(module).get("__getattr__")
    if getattr(own_getattr, "__module__", None) == __name__:
        return

    def __getattr__(attribute: str) -> Any:
        if own_getattr is not None:
            try:
                return own_getattr(attribute)
            except AttributeError as error:
                if error.args != (attribute,):  # Only `AttributeError(name)` means "no such name".
                    raise
        wanted = f"{name}.{attribute}"
        # A `from` statement would replace an AttributeError with Python's own message.
        importing = attribute.isidentifier() and _is_from_statement(sys._getframe(1))
        if _has_submodule(module, attribute, search=importing or _is_stand_in(module)):
            raise AttributeError(f"{wanted} has not been imported")
        if importing:
            raise ImportError(message(wanted), name=name)
        raise AttributeError(message(wanted))

    vars(module)["__getattr__"] = __getattr__
    # Python asks the finders only about the children of a package.
    vars(module).setdefault("__path__", [])


def _is_stand_in(module: ModuleType) -> bool:
    return _is_in(module.__name__, ("torch_npu.",))


def _has_submodule(module: ModuleType, attribute: str, search: bool) -> bool:
    """Whether that submodule is loaded or, with `search`, could be."""
    name = f"{module.__name__}.{attribute}"
    if name in sys.modules:
        return True
    plausible = attribute.isidentifier() and not attribute.startswith("__")
    return search and plausible and importlib.util.find_spec(name) is not None


def _is_from_statement(caller: FrameType) -> bool:
    """Whether the caller is importlib, as it checks the names of a `from ... import`.

    The statement gives its names as a tuple. Code that calls `__import__` gives a list, often with
    a made-up name, and expects no error.
    """
    checks_names = caller.f_code.co_name == "_handle_fromlist"
    return checks_names and isinstance(caller.f_locals.get("fromlist"), tuple)


class _Loader(SourceFileLoader):
    """Calls `explain` after each of the vendor's modules has loaded."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        explain()


class _Finder:
    """Raises Foothill's error for a vendor's module that no other finder has."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(_VENDOR_PACKAGES):
            return None
        # An old finder may lack `find_spec`.
        others = (each for each in sys.meta_path if each is not cls and hasattr(each, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None:
            # The other caller is importlib.util.find_spec, which must answer None.
            if sys._getframe(2).f_code.co_name == "_find_and_load_unlocked":
                raise ModuleNotFoundError(message(name), name=name)
        elif type(spec.loader) is SourceFileLoader:
            spec.loader = _Loader(name, spec.loader.path)
        return spec
