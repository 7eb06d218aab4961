"""The signature of every public name, in the vendor's format. Run it to record additions."""

import enum
import importlib
import inspect
import json
import re
import sys
from pathlib import Path

SCHEMA = Path(__file__).parents[1] / "tests" / "torch_npu_schema.json"
ROOTS = ("foothill", "foothill.checkpoint")
# Other projects import these, whatever their spelling says.
PUBLIC_ALL_THE_SAME = ("_deterministic_guard",)


def signature(value):
    try:
        return re.sub(r" at 0x[0-9a-f]+", "", str(inspect.signature(value)))
    except (TypeError, ValueError):
        return "unknown" if callable(value) else "value"


def is_ours(value):
    return getattr(value, "__module__", "").startswith("foothill")


def public_names(module):
    defined = [name for name, value in vars(module).items() if is_ours(value) and name[0] != "_"]
    return getattr(module, "__all__", defined)


def describe(name, value):
    yield name, signature(value)
    if inspect.isclass(value):
        bases = [base for base in reversed(value.__mro__[1:]) if is_ours(base)]
        for member, item in (pair for each in (*bases, value) for pair in vars(each).items()):
            if not member.startswith("_"):
                yield (
                    f"{name}.{member}",
                    "value" if isinstance(item, enum.Enum) else signature(item),
                )


def current():
    """It imports every module, some of which change PyTorch: call it in a process of its own."""
    from foothill._base import options
    from foothill._startup import activation

    modules = {name: importlib.import_module(name) for name in ROOTS}
    for file in sorted((activation.SITE / "torch_npu").rglob("*.py")):
        parts = file.relative_to(activation.SITE).with_suffix("").parts
        if "_internal" not in parts:
            importlib.import_module(".".join(parts).removesuffix(".__init__"))
    for name, module in list(sys.modules.items()):
        parts = name.split(".")
        hidden = any(part[0] == "_" and part not in PUBLIC_ALL_THE_SAME for part in parts)
        if parts[0] == "torch_npu" and not hidden:
            modules[name] = module
    entries = {
        f"torch_npu_public_env: {option.variable}": {"mode": "os.environ"}
        for option in options.OPTIONS
    }
    for prefix, module in modules.items():
        for attribute in public_names(module):
            for name, text in describe(f"{prefix}.{attribute}", getattr(module, attribute)):
                entries[name] = {"signature": text}
    return entries


def recorded():
    return json.loads(SCHEMA.read_text())


def broken(old, new):
    """What a program written against `old` may miss."""
    return {name: (entry, new.get(name)) for name, entry in old.items() if new.get(name) != entry}


if __name__ == "__main__":
    entries = current()
    if changes := broken(recorded(), entries):
        sys.exit(
            f"Gone or changed. If that breaks no program, edit {SCHEMA.name} by hand: {changes}"
        )
    SCHEMA.write_text(json.dumps(entries, indent=2, sort_keys=True) + "\n")
