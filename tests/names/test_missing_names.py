"""A vendor's name that Foothill lacks says so, and a library's probe for it comes back empty."""

import importlib.util
import re
import sys

import pytest
import torch
import torch_npu

ATTRIBUTES = [
    ("torch_npu", "npu_hans_encode"),
    ("torch_npu", "jit"),
    ("torch_npu._C", "_npu_getCheckpointState"),
    ("torch_npu.dynamo", "torchair"),
    ("torch_npu.optim", "distributed_muon"),
    ("torch_npu.profiler.dynamic_profile", "step"),
    ("torch_npu.profiler.profiler", "_KinetoProfile"),
    ("torch.npu", "stress_detect"),
    ("torch.npu.amp", "sharded_grad_scaler"),
    ("torch.npu.memory", "change_current_allocator"),
    ("torch.npu.utils", "init_dump"),
]


def lacks(name):
    return re.escape(f"foothill does not implement {name}.")


@pytest.mark.parametrize(("parent", "name"), ATTRIBUTES)
def test_every_way_of_asking(parent, name):
    module, wanted = importlib.import_module(parent), f"{parent}.{name}"
    assert not hasattr(module, name)
    assert importlib.util.find_spec(wanted) is None
    with pytest.raises(AttributeError, match=lacks(wanted)):
        getattr(module, name)
    with pytest.raises(ImportError, match=lacks(wanted)):
        exec(f"from {parent} import {name}")
    with pytest.raises(ModuleNotFoundError, match=lacks(wanted)) as caught:
        exec(f"import {wanted}")
    assert caught.value.name == wanted
    assert wanted not in sys.modules


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("torch_npu.npu_hans_encode", "torch_npu has it"),
        ("torch_npu.npu.stress_detect", "torch_npu has it"),
        ("torch.ops.npu.npu_hans_encode", "torch_npu has it"),
        ("torch_npu.asd", "torch_npu has it"),
        ("torch_npu.profiler.profile.export_memory_timeline", "torch_npu has it"),
        ("torch_npu.npu_rmsnorm", "no such public name"),
        ("torch_npu.npu_rotary_position_embedding", "no such public name"),  # MindSpeed calls it.
        ("torch_npu._C._made_up", "private"),
    ],
)
def test_the_error_says_whether_the_vendor_has_the_name(name, words):
    with pytest.raises(AttributeError, match=words) as caught:
        eval(name)
    assert ".md" not in str(caught.value)


def test_an_import_below_a_missing_package_names_that_package():
    with pytest.raises(ModuleNotFoundError, match=lacks("torch_npu.asd")):
        from torch_npu.asd.asd import register_asd_hook  # noqa: F401


def test_an_import_in_a_module_with_many_names():
    crowd = "".join(f"name_{number} = 0\n" for number in range(300))
    with pytest.raises(ImportError, match=lacks("torch.npu.stress_detect")):
        exec(f"{crowd}from torch_npu.npu import synchronize, stress_detect", {})


@pytest.mark.parametrize("names", [[""], ("",), ["made_up"], "made_up", ["*"]])
def test_a_call_of_dunder_import_may_list_any_name(names):
    assert __import__("torch_npu.npu", fromlist=names) is torch.npu


@pytest.mark.filterwarnings("ignore::ImportWarning")
def test_beside_a_finder_without_find_spec(monkeypatch):
    class OldFinder:
        def find_module(self, name, path=None):
            return None

    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, OldFinder()])
    assert importlib.util.find_spec("torch_npu.made_up") is None
    assert not hasattr(torch_npu, "made_up")
    with pytest.raises(ModuleNotFoundError, match=lacks("torch_npu.made_up")):
        import torch_npu.made_up as _  # noqa: F401


def test_a_from_statement_still_loads_a_submodule(tmp_path, monkeypatch):
    (tmp_path / "added.py").write_text("VALUE = 7")
    monkeypatch.setattr(torch.npu, "__path__", [*torch.npu.__path__, str(tmp_path)])
    from torch.npu import added

    del torch.npu.added, sys.modules[added.__name__]
    assert added.VALUE == 7


def test_an_op():
    assert not hasattr(torch.ops.npu, "npu_hans_encode")
    with pytest.raises(AttributeError, match=lacks("torch.ops.npu.npu_hans_encode")):
        _ = torch.ops.npu.npu_hans_encode


def test_a_method():
    assert not hasattr(torch_npu.profiler.profile, "enable_profiler_in_child_thread")
    with pytest.raises(AttributeError, match=lacks("profile.export_memory_timeline")):
        torch_npu.profiler.profile().export_memory_timeline("timeline.html")


def test_other_packages_keep_pythons_words():
    with pytest.raises(ModuleNotFoundError, match="No module named 'torch_npux'"):
        import torch_npux  # noqa: F401
    with pytest.raises(ImportError, match="cannot import name"):
        from torch import npux  # noqa: F401


def test_submodules_load_on_first_use_and_are_foothills_own(python):
    python("""
        import sys
        import torch
        import torch_npu
        assert not {"foothill.profiler", "foothill.optim", "sqlite3"} & sys.modules.keys()
        assert torch_npu.profiler is sys.modules["foothill.profiler"]
        from torch_npu.optim import NpuFusedAdamW
        assert torch_npu.optim.NpuFusedAdamW is NpuFusedAdamW
        from torch_npu.npu.mstx import mstx
        assert mstx is torch.npu.mstx
        assert not torch.npu.is_initialized()
    """)
