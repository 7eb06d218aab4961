"""The tool that reads kernel limits, on a small imitation of the vendor's repositories."""

import sys
from pathlib import Path

import pytest

FILES = {
    "op-plugin/op_plugin/config/op_plugin_functions.yaml": """
official:
  - func: "neg.out(Tensor self, *, Tensor(a!) out) -> Tensor(a!)"
    op_api: all_version
    gen_opapi: {exec: aclnnNeg}
  - func: "abs(Tensor self) -> Tensor"
    op_api: all_version
    acl_op: all_version
autograd: []
custom: []
""",
    "op-plugin/op_plugin/ops/opapi/Abs.cpp": """
at::Tensor abs(const at::Tensor& self) {
  if (self.scalar_type() == at::kBool) return self;
  if (self.scalar_type() == at::kInt && nobody_knows()) return self;
  auto out = apply_tensor(self);
  EXEC_NPU_CMD(aclnnNeg, self, out);
  return out;
}
""",
    "ops-math/math/neg/op_api/aclnn_neg.cpp": """
static const std::initializer_list<DataType> OLD = {DT_FLOAT, DT_DOUBLE};
static const std::initializer_list<DataType> NEW = {DT_FLOAT, DT_DOUBLE, DT_FLOAT8_E5M2};

static bool Takes(const aclTensor* x) {
  switch (GetCurrentPlatformInfo().GetCurNpuArch()) {
    case NpuArch::DAV_3002: return false;
    case NpuArch::DAV_3510: return CheckType(x->GetDataType(), NEW);
    default: return CheckType(x->GetDataType(), OLD);
  }
}

aclnnStatus aclnnNegGetWorkspaceSize(const aclTensor* x, aclTensor* y, int* size, void** run) {
  if (x->IsEmpty()) return ACLNN_SUCCESS;
  CHECK_RET(Takes(x) && x->GetViewShape().GetDimNum() <= 5, ACLNN_ERR_PARAM_INVALID);
  CHECK_RET(x->GetDataType() == y->GetDataType(), ACLNN_ERR_PARAM_INVALID);
  if (x->GetDataType() == DT_DOUBLE) ADD_TO_LAUNCHER_LIST_AICPU(Neg);
  return ACLNN_SUCCESS;
}
""",
    "ops-nn/README": "",
    "ops-cv/README": "",
}
TABLE = """\
# A comment stays.
abs | aclnn compiler | aclnnNeg | hicann/ops-math math/neg
  ai-cpu | self | 910A 310P 910B 910_93 950 | f64
  dtypes | self | 310B | bool i32
  dtypes | self | 910A 310P 910B 910_93 | bool i32 f32 f64
  dtypes | self | 950 | bool i32 f32 f64 e5m2
neg neg.out neg_ | aclnn | aclnnNeg | hicann/ops-math math/neg
  absent | - | 310B |
  ai-cpu | self | 910A 310P 910B 910_93 950 | f64
  dtypes | self | 910A 310P 910B 910_93 | f32 f64
  dtypes | self | 950 | f32 f64 e5m2
  ranks | self | 910A 310P 910B 910_93 950 | 0-5
  same | self+out | 910A 310P 910B 910_93 950 |
"""


@pytest.fixture
def tool(command, tmp_path):
    environment = {"PYTHONPATH": str(Path(__file__).parents[1] / "tools")}
    line = [sys.executable, "-m", "kernel_limits", tmp_path, "--table", tmp_path / "table.txt"]
    return lambda: command(*line, env=environment, check=False)


def test_it_lists_only_the_rows_that_differ(tool, tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "table.txt").write_text(TABLE.replace("0-5", "0-8"))
    result = tool()
    changed = [line for line in result.stdout.splitlines()[2:] if line[0] in "+-"]
    assert changed == [
        "-  ranks | self | 910A 310P 910B 910_93 950 | 0-8",
        "+  ranks | self | 910A 310P 910B 910_93 950 | 0-5",
    ]
    assert result.returncode == 1


def test_it_names_a_missing_checkout(tool):
    assert "has no checkout of op-plugin, ops-math, ops-nn, ops-cv" in tool().stderr
