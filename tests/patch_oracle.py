"""Compares PyTorch before and after each way of patching it, and prints the changes as JSON.

It sees the attributes of every torch module and of the classes in them, and the contents of the
lists, sets and dicts among those. It asks the registry only afterwards, to match what it saw.
"""

import contextlib
import fnmatch
import importlib
import json
import pkgutil
import sys
from multiprocessing.reduction import ForkingPickler
from types import ModuleType

import torch

import foothill
from foothill._cli import patch_list

# PyTorch's own bookkeeping, which any program changes: by warnings, hooks, subclasses and ops.
BOOKKEEPING = (
    "*.RemovableHandle.next_id",
    "*.__warningregistry__",
    "*.VariableTrackerMeta.all_subclasses",
    "torch.jit._builtins._builtin_table",
    "torch.library._*",
    "torch.ops._dir",
    "torch.ops.foothill",
)


def owners():
    yield "multiprocessing.reduction.ForkingPickler", ForkingPickler
    if tensor := sys.modules.get("torch.distributed.tensor"):
        yield "torch.distributed.tensor.DTensor._op_dispatcher", tensor.DTensor._op_dispatcher
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "torch" and not is_ours(module):
            yield name, module
            for key, value in list(vars(module).items()):
                if issubclass(type(value), type) and str(value.__module__).startswith("torch"):
                    yield f"{name}.{key}", value


def is_ours(module):
    return vars(module).get("__name__", "").startswith("foothill")


def contents(value, depth=2):
    """The value, its class and what it holds. Keeping the objects keeps their ids apart."""
    yield from (value, type(value))
    if depth and issubclass(type(value), dict):
        value = [each for pair in dict.items(value) for each in pair]
    if depth and type(value) in (list, set):
        for each in value:
            yield from contents(each, depth - 1)


def snapshot():
    found = {id(owner): (name, owner) for name, owner in owners()}
    return {
        key: (name, {attribute: list(contents(value)) for attribute, value in vars(owner).items()})
        for key, (name, owner) in found.items()
    }


def changes(before, after):
    """Each changed attribute: its owner's id, its name, its full name, and its value's id."""
    for owner in before.keys() & after.keys():
        (path, old), (_, new) = before[owner], after[owner]
        for name in old.keys() | new.keys():
            was, now = old.get(name, []), new.get(name, [])
            imported = not was and type(now[0]) is ModuleType and not is_ours(now[0])
            if list(map(id, was)) != list(map(id, now)) and not imported:
                in_place = was and now and was[0] is now[0]
                yield owner, name, f"{path}.{name}", id(now[0]) if in_place else None


def covers(target, change):
    """A table that was changed in place is the same change under each of its names."""
    owner, name, _, table = change
    path, _, pattern = target.rpartition(".")
    declared = pkgutil.resolve_name(path)
    if id(declared) == owner and fnmatch.fnmatchcase(name, pattern):
        return True
    return any(
        id(vars(declared)[each]) == table for each in fnmatch.filter(vars(declared), pattern)
    )


def compare(action, occasions):
    before = snapshot()
    action()
    seen = list(changes(before, snapshot()))
    seen = [c for c in seen if not any(fnmatch.fnmatchcase(c[2], each) for each in BOOKKEEPING)]
    patches = [
        p for p in patch_list.every_patch() if any(word in f"When {p.when}" for word in occasions)
    ]
    patches = [p for p in patches if not p.targets[0].startswith("triton.")]  # See tests/kernels.
    matches = {c: [p for p in patches if any(covers(t, c) for t in p.targets)] for c in seen}
    return {
        "undeclared": sorted(change[2] for change, found in matches.items() if not found),
        "patches": sorted({p.function.__name__ for found in matches.values() for p in found}),
    }


def import_the_stand_in():
    """Every module directly in torch_npu but `testing`, which has a step of its own."""
    for module in pkgutil.iter_modules(importlib.import_module("torch_npu").__path__):
        if module.name != "testing":
            importlib.import_module(f"torch_npu.{module.name}")


def activate():
    foothill.enable()
    import_the_stand_in()


def alias_cuda():
    importlib.import_module("torch_npu.contrib.transfer_to_npu")


def retarget():
    from foothill._compat import pytorch_tests

    for name in ("testcase", "common_utils", "common_distributed", "decorator"):
        importlib.import_module(f"torch_npu.testing.{name}")
    pytorch_tests.claim_a_capability()


def compile_a_graph(patches):
    """These hold only inside a block, so it stays open."""
    from foothill.compiler import in_place

    patches.enter_context(in_place.preferred())


def start_a_dry_run():
    foothill.enable(dry=True, world_size=2)


def patch_in_secret():
    torch.nn.Linear.forward = lambda self, x: x
    torch.secret = 1
    torch.serialization._package_registry.append((99, print, print))
    torch.nn.modules.module._global_forward_hooks[0] = print
    del torch.nn.functional.mish


if __name__ == "__main__":
    # A module that is loaded later has no "before", so load those that Foothill waits for or uses.
    for name in sys.argv[1:]:
        importlib.import_module(name)
    open_patches = contextlib.ExitStack()
    # Each step, with the words by which the patches that it may apply say when they do.
    steps = {
        "activation": (activate, ["turned on"]),
        "alias": (alias_cuda, ["transfer_to_npu"]),
        "testing": (retarget, ["torch_npu.testing", "When the suite"]),
        "compiling": (lambda: compile_a_graph(open_patches), ["being compiled"]),
        "dry": (start_a_dry_run, ["a dry run starts", "--world-size"]),
        "secret": (patch_in_secret, ["turned on"]),
    }
    print(json.dumps({name: compare(*step) for name, step in steps.items()}))
