import unittest

import torch
from torch.testing._internal import common_cuda
from torch.testing._internal.common_device_type import (
    dtypes,
    instantiate_device_type_tests,
    onlyCPU,
    onlyCUDA,
)
from torch.testing._internal.common_utils import TEST_CUDA, TestCase

NPU = "".join("npu")  # No literal, so that the oracle cannot have been rewritten.


class TestFirst(TestCase):
    @dtypes(torch.float32, torch.int64)
    def test_dtypes(self, device, dtype):
        self.assertEqual(torch.ones(2, device=device, dtype=dtype).device.type, NPU)

    @onlyCUDA
    def test_only_cuda(self, device):
        self.assertEqual(torch.ones(2, device=device).device.type, NPU)

    @onlyCPU
    def test_only_cpu(self, device):
        self.fail()


class TestForCuda(TestCase):
    def test_class_for_cuda(self, device):
        self.assertEqual(torch.ones(2, device=device).device.type, NPU)
        self.assertEqual(torch.ones(2).device.type, "cpu")


class TestPlain(TestCase):
    @unittest.skipIf(not TEST_CUDA or not common_cuda.TEST_CUDA, "no CUDA")
    def test_gate(self):
        self.assertEqual(torch.ones(2).cuda().device.type, NPU)

    @unittest.skipUnless(torch.cuda.is_available(), "no CUDA")
    def test_literal(self):
        x = torch.ones(2, device="cuda:0")
        self.assertTrue(x.device.type == "cuda" and x.is_cuda)
        self.assertEqual(x.device.type, NPU)
        self.assertEqual(len("cuda is a word here"), 19)

    def test_module_and_stream(self):
        layer = torch.nn.Linear(2, 2).cuda()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            self.assertEqual(layer(torch.ones(2).to("cuda")).device.type, NPU)
            self.assertEqual(torch.npu.current_stream(), stream)

    def test_torchscript(self):
        builtins = len(torch.jit._builtins._get_builtin_table())
        torch.Generator("cuda")
        self.assertEqual(len(torch.jit._builtins._get_builtin_table()), builtins)

        @torch.jit.script
        def noise(x: torch.Tensor):
            generator = torch.Generator(device="cpu")
            return x + torch.ones(2, device="cpu").uniform_(generator=generator).to(x.device)

        self.assertEqual(noise(torch.ones(2).cuda()).device.type, NPU)

    def test_default_device(self):
        self.assertEqual(torch.ones(2).device.type, NPU)


instantiate_device_type_tests(TestFirst, globals())
instantiate_device_type_tests(TestForCuda, globals(), only_for="cuda")
