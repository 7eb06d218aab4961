import ast
import json
from pathlib import Path

import api_schema
import pytest


@pytest.fixture(scope="module")
def schemas(python):
    """The package as it is, and after a removal and a change."""
    source = """
        import json, torch, api_schema
        whole = api_schema.current()
        del torch.npu.NPUGraph.reset
        torch.npu.set_device = lambda index: None
        print(json.dumps([whole, api_schema.current()]))
    """
    return json.loads(python(source, cwd=Path(api_schema.__file__).parent).stdout)


def test_no_public_name_has_gone_or_changed(schemas):
    assert api_schema.broken(api_schema.recorded(), schemas[0]) == {}


def parameters(signature):
    """The positional names, and every parameter's default as text: None if it is required."""
    found = ast.parse(f"def f{signature}: ...").body[0].args
    positional = [each.arg for each in found.posonlyargs + found.args]
    defaults = [None] * (len(positional) - len(found.defaults)) + found.defaults + found.kw_defaults
    names = positional + [each.arg for each in found.kwonlyargs]
    texts = {
        name: value and ast.unparse(value) for name, value in zip(names, defaults, strict=True)
    }
    return positional, texts | {"*": found.vararg and "", "**": found.kwarg and ""}


def takes_every_call(new, old):
    if new == old:
        return True
    (new_order, new_defaults), (old_order, old_defaults) = parameters(new), parameters(old)
    kept = all(
        name in new_defaults and default in (None, new_defaults[name])
        for name, default in old_defaults.items()
    )
    added = [new_defaults[name] for name in new_defaults.keys() - old_defaults.keys()]
    return new_order[: len(old_order)] == old_order and kept and None not in added


@pytest.mark.parametrize(
    ("new", "compatible"),
    [
        ("(a: 'int', b=1, c=2, *, d=3) -> 'None'", True),
        ("(a, b=2)", False),
        ("(a, c=1)", False),
        ("(a, *, b=1)", False),
        ("(a, b=1, *, c)", False),
    ],
)
def test_which_signatures_keep_calls_working(new, compatible):
    assert takes_every_call(new, "(a, b=1)") == compatible


def test_every_name_of_release_0_1_0_takes_the_calls_that_it_took(schemas):
    """The recorded schema may be edited by hand. This list may not."""
    released = json.loads((Path(__file__).parent / "release/0.1.0/names.json").read_text())
    now = {name: entry.get("signature", "variable") for name, entry in schemas[0].items()}
    assert released.keys() - now.keys() == set()
    assert [name for name, old in released.items() if not takes_every_call(now[name], old)] == []


def test_every_public_name_is_recorded(schemas):
    assert not schemas[0].keys() - api_schema.recorded().keys(), "run `make schema`"


def test_a_removal_and_a_change_are_noticed(schemas):
    changes = api_schema.broken(api_schema.recorded(), schemas[1])
    assert {"torch_npu.npu.NPUGraph.reset", "torch_npu.npu.set_device"} <= changes.keys()
