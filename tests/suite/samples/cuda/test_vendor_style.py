import numpy as np
import torch
from torch_npu.testing.common_distributed import skipIfUnsupportMultiNPU
from torch_npu.testing.common_utils import SupportedDevices, create_common_tensor
from torch_npu.testing.decorator import Dtypes, instantiate_tests
from torch_npu.testing.testcase import TestCase, run_tests


@instantiate_tests
class TestVendorStyle(TestCase):
    @SupportedDevices(["Ascend910B"])
    def test_abs(self):
        host, card = create_common_tensor([np.float32, -1, (3, 4)], -1, 1)
        self.assertEqual(card.device.type, "npu")
        self.assertRtolEqual(host.abs().numpy(), card.abs().cpu().numpy())

    @Dtypes(torch.float16, torch.int32)
    def test_ones(self, device, dtype):
        self.assertEqual(torch.ones(2, device=device, dtype=dtype).sum(), 2)

    @SupportedDevices(["Ascend310P"])
    def test_other_chip(self):
        self.fail()

    @skipIfUnsupportMultiNPU(8)
    def test_eight_cards(self):
        self.fail()


if __name__ == "__main__":
    run_tests()
