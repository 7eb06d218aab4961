"""The ops that only the Ascend 950 has: they can be traced, and are not computed."""

import pytest
import torch
import torch_npu
from fused_cases import DEFINITIONS, tensors_in

import foothill
from foothill import _C

E4M3 = {"dst_type": torch.float8_e4m3fn}
# For each op: the shapes of its tensors, its options, and the shapes of its results.
CALLS = {
    "npu_dynamic_mx_quant": ([(3, 96)], {}, [(3, 48), (3, 2, 2)]),
    "npu_rms_norm_dynamic_mx_quant": ([(3, 64), (64,)], E4M3, [(3, 64), (3, 1, 2), (0,)]),
    "npu_add_rms_norm_dynamic_mx_quant": (
        [(3, 64), (3, 64), (64,)],
        E4M3,
        [(3, 64), (3, 64), (3, 1, 2), (0,)],
    ),
    "npu_swiglu_mx_quant": ([(3, 256)], E4M3, [(3, 128), (3, 2, 2)]),
    "npu_transpose_quant_batchmatmul": ([(5, 2, 8), (2, 8, 4)], {"dtype": torch.half}, [(5, 2, 4)]),
    "npu_mhc_pre": ([(5, 4, 8), (24, 32), (3,), (24,)], {}, [(5, 8), (5, 4), (5, 4, 4)]),
}


def test_every_such_op_has_a_call():
    assert CALLS.keys() == {
        name for name, each in DEFINITIONS.items() if each[0].chips == ["Ascend950"]
    }


@pytest.mark.parametrize("name", CALLS)
def test_an_op_has_shapes_and_no_values(name):
    shapes, options, expected = CALLS[name]

    def call(device):
        tensors = (torch.ones(shape, dtype=torch.half, device=device) for shape in shapes)
        return tensors_in(getattr(torch_npu, name)(*tensors, **options))

    assert [each.shape for each in call("meta")] == expected
    with pytest.raises(foothill.LimitError, match="this op is not supported on Ascend910B"):
        call("npu")
    _C.set_limit_mode("off")
    with pytest.raises(NotImplementedError, match="the Ascend 950's kernel"):
        call("npu")
