#pragma once

#include <array>

#include "ops/limits/dtypes/sets.h"

namespace foothill::ops::dtypes {

/// Ops that move elements without computing.
inline constexpr auto kIndexingRows = std::to_array<DtypeRow>({
    {"cat cat.out", "tensors", "aclnnCat", kReal | kC64, kGraph,
     "hicann/ops-math conversion/concat_d"},
    {"stack stack.out", "tensors", "aclnnStack", kClassic | kWideUnsigned, kGraph,
     "hicann/ops-math conversion/pack"},
    {"repeat", "self", "aclnnRepeat", kClassic | kWideUnsigned, kGraph,
     "hicann/ops-math math/tile"},
    {"repeat_interleave.self_int", "self", "aclnnRepeatInterleaveIntWithDim", kRealButF64, kGraph,
     "hicann/ops-nn index/repeat_interleave"},
    {"repeat_interleave.self_Tensor", "self", "aclnnRepeatInterleaveWithDim", kRealButF64, kGraph,
     "hicann/ops-nn index/repeat_interleave"},
    {"flip", "self", "aclnnFlip", kClassic, kGraph, "hicann/ops-nn index/reverse_v2"},
    {"roll", "self", "aclnnRoll", kRealButF64 | kU32, kGraph, "hicann/ops-math conversion/roll"},
    {"tril tril.out tril_", "self", "aclnnTril", kReal | kWideUnsigned, kGraph,
     "hicann/ops-math conversion/tril"},
    {"triu triu.out triu_", "self", "aclnnTriu", kReal | kWideUnsigned, kGraph,
     "hicann/ops-math conversion/triu"},

    {"masked_fill_.Scalar", "self", "aclnnInplaceMaskedFillScalar",
     kFloats | kBool | kI8 | kI32 | kI64, kGraph, "hicann/ops-math conversion/masked_fill"},
    {"masked_fill_.Tensor", "self", "aclnnInplaceMaskedFillTensor",
     kFloats | kBool | kI8 | kI32 | kI64, kGraph, "hicann/ops-math conversion/masked_fill"},
    {"masked_select masked_select.out", "self", "aclnnMaskedSelect", kReal, kGraph,
     "hicann/ops-math conversion/masked_select_v3"},
    {"masked_scatter_", "self", "aclnnInplaceMaskedScatter", kReal, kGraph,
     "hicann/ops-nn index/masked_scatter"},

    {"index.Tensor", "self", "aclnnIndex", kReal, kGraph, "hicann/ops-nn index/index"},
    {"index_put index_put_ _index_put_impl_", "self", "aclnnIndexPutImpl", kReal, kGraph,
     "hicann/ops-nn index/index_put_v2"},
    {"index_select index_select.out", "self", "aclnnIndexSelect", kClassic | kWideUnsigned, kGraph,
     "hicann/ops-nn index/gather_v2"},
    {"index_add index_add.out index_add_", "self", "aclnnIndexAdd", kReal, kGraph,
     "hicann/ops-nn index/inplace_scatter_add"},
    {"index_copy index_copy.out index_copy_", "self", "aclnnIndexCopy", kClassic, kGraph,
     "hicann/ops-nn index/scatter_update"},
    {"index_fill.int_Scalar index_fill.int_Tensor index_fill_.int_Scalar index_fill_.int_Tensor",
     "self", "aclnnIndexFill", kFloats | kBool | kI32 | kI64, kGraph,
     "hicann/ops-nn index/index_fill_d"},
    {"gather gather.out", "self", "aclnnGather", kReal | kWideUnsigned, kGraph,
     "hicann/ops-nn index/gather_elements_v2"},
    {"take take.out", "self", "aclnnTake", kClassic | kWideUnsigned, kGraph,
     "hicann/ops-nn index/gather_v2"},
    {"scatter.src scatter.src_out scatter_.src", "self", "aclnnScatter", kClassic, kGraph,
     "hicann/ops-nn index/scatter_elements_v2"},
    {"scatter.value scatter.value_out scatter_.value", "self", "aclnnScatterValue", kClassic,
     kGraph, "hicann/ops-nn index/scatter_elements_v2"},
    {"scatter_add scatter_add_", "self", "aclnnScatterAdd", kClassic, kGraph,
     "hicann/ops-nn index/scatter_elements_v2"},
});

}  // namespace foothill::ops::dtypes
