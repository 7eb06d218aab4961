"""Tests written for CUDA, for the CPU or for the vendor's package run on the device, unedited."""

import pytest
from suite_support import SAMPLES

from foothill._compat import cuda_alias


@pytest.fixture(scope="module")
def run(check):
    return check("cuda", "--default-device")


def test_generated_classes_are_for_the_device(run):
    names = {
        case["nodeid"].partition("::")[2]: case["status"]
        for case in run.cases
        if "NPU::" in case["nodeid"]
    }
    assert names == {
        "TestFirstNPU::test_dtypes_npu_float32": "passed",
        "TestFirstNPU::test_dtypes_npu_int64": "passed",
        "TestFirstNPU::test_only_cuda_npu": "passed",
        "TestFirstNPU::test_only_cpu_npu": "skipped",
        "TestForCudaNPU::test_class_for_cuda_npu": "passed",
    }


@pytest.mark.parametrize(
    "name", ["gate", "literal", "module_and_stream", "torchscript", "default_device"]
)
def test_a_plain_class_reaches_the_device(run, name):
    case = run[f"TestPlain::test_{name}"]
    assert (case["status"], case["device_ops"] > 0) == ("passed", True)


def test_the_helpers_of_the_vendor(run):
    assert run.statuses("TestVendorStyle") == {
        "test_abs": "passed",
        "test_ones_float16": "passed",
        "test_ones_int32": "passed",
        "test_other_chip": "skipped",
        "test_eight_cards": "skipped",
    }


def test_the_files_stay_as_they_were(run):
    for sample in (SAMPLES / "cuda").glob("*.py"):
        assert (run.folder.parent / "test" / sample.name).read_bytes() == sample.read_bytes()


def test_any_other_device(check):
    run = check("any_device", "--device=meta")
    assert [(case["status"], case["device_ops"]) for case in run.cases] == [
        ("passed", 0),
        ("passed", 2),
    ]
    assert run.summary["settings"][0]["emulator"] is None


def test_a_vendor_style_script_obeys_the_disabled_list(python, tmp_path):
    (tmp_path / "disabled.json").write_text('{"test_a_npu (__main__.TestXPRIVATEUSE1)": ["", []]}')
    source = """
        import unittest, torch_npu.testing
        from torch.testing._internal.common_device_type import instantiate_device_type_tests
        from torch.testing._internal.common_utils import TestCase

        class TestX(TestCase):
            def test_a(self, device): self.fail()
            def test_b(self, device): self.assertEqual(device, "npu:0")

        instantiate_device_type_tests(TestX, globals())
        unittest.main()
    """
    printed = python(source, env={"DISABLED_TESTS_FILE": str(tmp_path / "disabled.json")}).stderr
    assert "Ran 2 tests" in printed
    assert "OK (skipped=1)" in printed


def test_transfer_to_npu(python):
    source = """
        import io, torch, torch_npu
        from torch_npu.contrib import transfer_to_npu

        assert torch.cuda.is_available() and torch.cuda.device_count() == 2
        torch.cuda.set_device("cuda:1")
        model = torch.nn.Linear(4, 4).to(torch.device("cuda"))
        x = torch.randn(2, 4, device="cuda", generator=torch.Generator("cuda"))
        scaler = torch.cuda.amp.GradScaler()
        optimizer = torch.optim.AdamW(model.parameters())
        with torch.autocast("cuda", torch.float16):
            y = model(x)
        scaler.scale(y.float().mean() / 1000).backward()
        scaler.step(optimizer)
        torch.save(x.cpu(), saved := io.BytesIO())
        saved.seek(0)
        tensors = (model.weight.grad, y, torch.load(saved, map_location="cuda:1"), x.cpu().cuda())
        print(*{t.device for t in tensors}, y.dtype, scaler.get_scale(), x.is_cuda)
        assert torch.cuda.memory_allocated() == torch.npu.memory_allocated() > 0
    """
    printed = python(source, ["--devices=2"]).stdout
    assert printed.split() == ["npu:1", "torch.float16", "65536.0", "True"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("cuda", "npu"),
        ("cuda:1", "npu:1"),
        ("cuda:{}", "npu:{}"),
        ("nccl", "hccl"),
        ("cpu:gloo,cuda:nccl", "cpu:gloo,npu:hccl"),
        ("/data/cuda/x.pt", "/data/cuda/x.pt"),
        ("needs cuda", "needs cuda"),
        ("barracuda", "barracuda"),
    ],
)
def test_only_a_name_of_a_device_or_a_backend_is_renamed(before, after):
    assert cuda_alias.renamed(before, "npu") == after
