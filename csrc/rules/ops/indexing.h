#pragma once

#include <array>

#include "rules/record.h"

namespace foothill::rules {

/// Ops that move elements without computing.
inline constexpr auto kIndexingOps = std::to_array<OpRecord>({
    Op("cat cat.out")
        .kernel("aclnnCat", "hicann/ops-math conversion/concat_d")
        .dtypes("tensors", kReal | kC64),
    Op("stack stack.out")
        .kernel("aclnnStack", "hicann/ops-math conversion/pack")
        .dtypes("tensors", kClassic | kWideUnsigned),
    Op("repeat")
        .kernel("aclnnRepeat", "hicann/ops-math math/tile")
        .dtypes("self", kClassic | kWideUnsigned),
    Op("repeat_interleave.self_int")
        .kernel("aclnnRepeatInterleaveIntWithDim", "hicann/ops-nn index/repeat_interleave")
        .dtypes("self", kRealButF64),
    Op("repeat_interleave.self_Tensor")
        .kernel("aclnnRepeatInterleaveWithDim", "hicann/ops-nn index/repeat_interleave")
        .dtypes("self", kRealButF64),
    Op("flip").kernel("aclnnFlip", "hicann/ops-nn index/reverse_v2").dtypes("self", kClassic),
    Op("roll")
        .kernel("aclnnRoll", "hicann/ops-math conversion/roll")
        .dtypes("self", kRealButF64 | kU32),
    Op("tril tril.out tril_")
        .kernel("aclnnTril", "hicann/ops-math conversion/tril")
        .dtypes("self", kReal | kWideUnsigned)
        .also_takes("self", kWideUnsigned, c10::kLong)
        .results_like("self"),
    Op("triu triu.out triu_")
        .kernel("aclnnTriu", "hicann/ops-math conversion/triu")
        .dtypes("self", kReal | kWideUnsigned)
        .also_takes("self", kWideUnsigned, c10::kLong)
        .results_like("self"),

    Op("masked_fill_.Scalar")
        .kernel("aclnnInplaceMaskedFillScalar", "hicann/ops-math conversion/masked_fill")
        .dtypes("self", kFloats | kBool | kI8 | kI32 | kI64),
    Op("masked_fill_.Tensor")
        .kernel("aclnnInplaceMaskedFillTensor", "hicann/ops-math conversion/masked_fill")
        .dtypes("self", kFloats | kBool | kI8 | kI32 | kI64),
    Op("masked_select masked_select.out")
        .kernel("aclnnMaskedSelect", "hicann/ops-math conversion/masked_select_v3")
        .dtypes("self", kReal)
        .also_takes("mask", kU8, c10::kBool),
    Op("masked_scatter_")
        .kernel("aclnnInplaceMaskedScatter", "hicann/ops-nn index/masked_scatter")
        .dtypes("self", kReal),

    Op("index.Tensor")
        .kernel("aclnnIndex", "hicann/ops-nn index/index")
        .dtypes("self", kReal)
        .indexes("self", advanced_index)
        .takes_from_host("indices")
        .host_waits(HostWait::kForMasks),
    Op("index_put index_put_ _index_put_impl_")
        .kernel("aclnnIndexPutImpl", "hicann/ops-nn index/index_put_v2")
        .dtypes("self", kReal)
        .indexes_in_place("self", advanced_index)
        .takes_from_host("indices")
        .host_waits(HostWait::kForMasks),
    Op("index_select index_select.out")
        .kernel("aclnnIndexSelect", "hicann/ops-nn index/gather_v2")
        .dtypes("self", kClassic | kWideUnsigned)
        .indexes("self", along_dim),
    Op("index_add index_add.out index_add_")
        .kernel("aclnnIndexAdd", "hicann/ops-nn index/inplace_scatter_add")
        .dtypes("self", kReal)
        .indexes_in_place("self", along_dim),
    Op("index_copy index_copy.out index_copy_")
        .kernel("aclnnIndexCopy", "hicann/ops-nn index/scatter_update")
        .dtypes("self", kClassic)
        .indexes_in_place("self", along_dim)
        .also_takes("index", kI32, c10::kLong),
    Op("index_fill.int_Scalar index_fill.int_Tensor index_fill_.int_Scalar index_fill_.int_Tensor")
        .kernel("aclnnIndexFill", "hicann/ops-nn index/index_fill_d")
        .dtypes("self", kFloats | kBool | kI32 | kI64)
        .indexes_in_place("self", along_dim)
        .also_takes("index", kI32, c10::kLong),
    Op("gather gather.out")
        .kernel("aclnnGather", "hicann/ops-nn index/gather_elements_v2")
        .dtypes("self", kReal | kWideUnsigned)
        .also_takes("self", kWideUnsigned, c10::kLong)
        .results_like("self")
        .indexes("self", per_element),
    Op("take take.out")
        .kernel("aclnnTake", "hicann/ops-nn index/gather_v2")
        .dtypes("self", kClassic | kWideUnsigned)
        .also_takes("self", kWideUnsigned, c10::kLong)
        .results_like("self")
        .indexes("self", flat_index)
        .also_takes("index", kI32, c10::kLong),
    Op("scatter.src scatter.src_out scatter_.src")
        .kernel("aclnnScatter", "hicann/ops-nn index/scatter_elements_v2")
        .dtypes("self", kClassic)
        .indexes_in_place("self", per_element),
    Op("scatter.value scatter.value_out scatter_.value")
        .kernel("aclnnScatterValue", "hicann/ops-nn index/scatter_elements_v2")
        .dtypes("self", kClassic)
        .indexes_in_place("self", per_element),
    Op("scatter_add scatter_add_")
        .kernel("aclnnScatterAdd", "hicann/ops-nn index/scatter_elements_v2")
        .dtypes("self", kClassic)
        .indexes_in_place("self", per_element),

    // Ops whose limits on the card are not recorded.
    Op("index_reduce_").indexes_in_place("self", along_dim),
    Op("scatter_.reduce scatter_.value_reduce scatter_reduce_.two")
        .indexes_in_place("self", per_element),
    Op("index.Tensor_out")
        .indexes("self", advanced_index)
        .takes_from_host("indices")
        .host_waits(HostWait::kForMasks),
    Op("put_").indexes_in_place("self", flat_index).also_takes("index", kI32, c10::kLong),
    Op("repeat_interleave.Tensor").host_waits(HostWait::kWithoutOutputSize),
    Op("narrow_copy narrow_copy.out").route(Route::kNotReached),
});

}  // namespace foothill::rules
