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


def test_every_public_name_is_recorded(schemas):
    assert not schemas[0].keys() - api_schema.recorded().keys(), "run `make schema`"


def test_a_removal_and_a_change_are_noticed(schemas):
    changes = api_schema.broken(api_schema.recorded(), schemas[1])
    assert {"torch_npu.npu.NPUGraph.reset", "torch_npu.npu.set_device"} <= changes.keys()
