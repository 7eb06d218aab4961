#include "execute/aclnn/table.h"

#include "execute/aclnn/adapters.h"
#include "rules/dtypes.h"
#include "runtime/base/immortal.h"

namespace foothill::execute::aclnn {

std::span<const Row> table() {
  using rules::kAllFloats;
  constexpr rules::Dtypes kFloats = rules::kHalves | rules::kF32;
  constexpr rules::Dtypes kComplex =
      rules::dtype_bit(c10::kComplexFloat) | rules::dtype_bit(c10::kComplexDouble);
  constexpr rules::Dtypes kClassic = rules::kBool | rules::kInts | kAllFloats | kComplex;
  constexpr bool kElementwise = true;
  using Names = std::vector<std::string_view>;
  const Names adds = {"aten::add.Tensor", "aten::add_.Tensor", "aten::add.out"};
  const Names muls = {"aten::mul.Tensor", "aten::mul_.Tensor", "aten::mul.out"};
  const Names divs = {"aten::div.Tensor", "aten::div_.Tensor", "aten::div.out"};
  const Names fills = {"aten::fill_.Scalar", "aten::fill_.Tensor"};
  const Names silus = {"aten::silu", "aten::silu_", "aten::silu.out"};
  const Names gelus = {"aten::gelu", "aten::gelu_", "aten::gelu.out"};

  // The dtypes are within those of the 910B's kernels. Another chip may refuse more.
  // Source: the aclnn_<op>.cpp files of hicann/ops-math and hicann/ops-nn.
  static const auto& rows = runtime::immortal<std::vector<Row>>(std::vector<Row>{
      {"aclnnCast", {"aten::copy_"}, kClassic, cast, kElementwise},
      {"aclnnInplaceCopy", {"aten::copy_"}, kClassic, assign, kElementwise},
      {"aclnnInplaceCopy", {"aten::fill_.Tensor"}, kClassic, fill_from_card},
      {"aclnnInplaceFillScalar", fills, kClassic, fill, kElementwise},
      {"aclnnInplaceZero", {"aten::zero_"}, kClassic, zero, kElementwise},

      {"aclnnAdds", adds, kClassic, add<Other::kNumber>, kElementwise},
      {"aclnnAdd", adds, kClassic, add<Other::kTensor>, kElementwise},
      {"aclnnMuls", muls, kClassic, multiply<Other::kNumber>, kElementwise},
      {"aclnnMul", muls, kClassic, multiply<Other::kTensor>, kElementwise},
      {"aclnnDivs", divs, kClassic, divide<Other::kNumber>, kElementwise},
      {"aclnnDiv", divs, kClassic, divide<Other::kTensor>, kElementwise},
      {"aclnnSilu", silus, kFloats, silu, kElementwise},
      {"aclnnGeluV2", gelus, kFloats, gelu, kElementwise},
      {"aclnnGeluV2", {"npu::npu_gelu"}, kFloats, contiguous_gelu},

      {"aclnnMm", {"aten::mm", "aten::mm.out"}, kFloats, product<2>},
      {"aclnnBatchMatMul", {"aten::bmm", "aten::bmm.out"}, kFloats, product<3>},
      {"aclnnMatmul", {"aten::dot"}, kFloats, product<1>},
      {"aclnnMatmul", {"aten::addmv_"}, kFloats, matrix_times_vector},
      {"aclnnAddmm", {"aten::addmm", "aten::addmm.out"}, kFloats, add_product},

      {"aclnnSoftmax", {"aten::_softmax", "aten::_softmax.out"}, kAllFloats, softmax},
      {"aclnnLayerNorm", {"aten::native_layer_norm"}, kFloats, layer_norm},
      {"aclnnRmsNorm", {"npu::npu_rms_norm"}, kFloats, rms_norm},
      {"aclnnAddRmsNorm", {"npu::npu_add_rms_norm"}, kFloats, add_rms_norm},
      {"aclnnEmbedding", {"aten::index_select"}, kClassic, pick_rows},
      {"aclnnReduceSum", {"aten::sum.dim_IntList", "aten::sum.IntList_out"}, kClassic, reduce},
      {"aclnnMean", {"aten::mean.dim", "aten::mean.out"}, kAllFloats | kComplex, reduce},
  });
  return rows;
}

}  // namespace foothill::execute::aclnn
