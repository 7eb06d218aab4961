import api_schema
import torch


def test_no_public_name_has_gone_or_changed():
    assert api_schema.broken(api_schema.recorded(), api_schema.current()) == {}


def test_every_public_name_is_recorded():
    added = api_schema.current().keys() - api_schema.recorded().keys()
    assert not added, "run `make schema`"


def test_a_removal_and_a_change_are_noticed(monkeypatch):
    monkeypatch.delattr(torch.npu.NPUGraph, "reset")
    monkeypatch.setattr(torch.npu, "set_device", lambda index: None)
    changes = api_schema.broken(api_schema.recorded(), api_schema.current())
    assert {"torch_npu.npu.NPUGraph.reset", "torch_npu.npu.set_device"} <= changes.keys()
