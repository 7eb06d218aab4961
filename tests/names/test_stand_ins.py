"""Other Ascend packages can be imported, raise when used, and yield to a real installation."""

import importlib
import sys

import pytest

PACKAGES = ("acl", "fla_npu", "tbe")


@pytest.fixture(autouse=True)
def not_yet_imported():
    def forget():
        for name in [name for name in sys.modules if name.partition(".")[0] in PACKAGES]:
            del sys.modules[name]

    forget()
    yield
    forget()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Writes files into a folder that is last on the search path, as site-packages is."""
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        importlib.invalidate_caches()

    return write


@pytest.mark.parametrize("name", ["acl.rt.memcpy", "fla_npu.ops.ascendc.recurrent_kda"])
def test_a_function_can_be_imported_and_raises(name):
    module, _, function = name.rpartition(".")
    imported = getattr(importlib.import_module(module), function)
    with pytest.raises(NotImplementedError, match=f"foothill does not implement {name}"):
        imported(1, size=2)


def test_the_unified_buffer_is_known_only_for_some_chips():
    from tbe.common import platform

    platform.set_current_compile_soc_info("Ascend910B4")
    assert platform.get_soc_spec("UB_SIZE") == 192 * 1024
    platform.set_current_compile_soc_info("Ascend310P3")
    with pytest.raises(NotImplementedError, match="UB_SIZE is not known"):
        platform.get_soc_spec("UB_SIZE")


def test_a_probe_for_an_optional_function_comes_back_empty():
    import acl

    assert hasattr(acl.rt, "memcpy") and not hasattr(acl.rt, "memset_async")
    with pytest.raises(ImportError):
        from fla_npu.ops.ascendc import chunk_gated_delta_rule_fwd  # noqa: F401


def test_an_installation_that_works_is_used(install):
    install({"acl/__init__.py": "from acl import rt", "acl/rt.py": "def memcpy(): return 7"})
    import acl
    from acl.rt import memcpy

    assert memcpy() == acl.rt.memcpy() == 7


def test_an_installation_whose_library_does_not_load_is_passed_over(install):
    install(
        {
            "fla_npu/__init__.py": "",
            "fla_npu/ops/__init__.py": "",
            "fla_npu/ops/ascendc.py": "raise OSError('no libtorch_npu.so')",
        }
    )
    with pytest.warns(UserWarning, match=r"fla_npu.*cannot be imported \(no libtorch_npu.so\)"):
        from fla_npu.ops.ascendc import recurrent_kda
    with pytest.raises(NotImplementedError):
        recurrent_kda()


def test_a_folder_of_that_name_is_no_installation(install):
    install({"acl/notes.txt": ""})
    from acl.rt import memcpy

    with pytest.raises(NotImplementedError):
        memcpy()


def test_the_modules_that_only_set_a_card_up():
    import torch_npu._inductor  # noqa: F401
    from torch_npu.op_plugin.atb._atb_ops import _register_atb_extensions
    from torch_npu.profiler import dynamic_profile

    assert _register_atb_extensions() is None
    with pytest.raises(AttributeError, match=r"does not implement .*dynamic_profile\.init"):
        dynamic_profile.init("profiles")
