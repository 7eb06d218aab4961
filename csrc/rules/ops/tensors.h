#pragma once

#include <array>

#include "rules/record.h"

namespace foothill::rules {

/// Making, copying and reshaping tensors.
inline constexpr auto kTensorOps = std::to_array<OpRecord>({
    Op("empty.memory_format")
        .source("Ascend/pytorch torch_npu/csrc/aten/common/TensorFactories.cpp")
        .refuses_channels_last(
            "Only c10::MemoryFormat::Contiguous is supported for creating a npu tensor"),

    // The card's kernels for these launch `copy_` at most, as PyTorch's do.
    Op("contiguous")
        .source("Ascend/pytorch torch_npu/csrc/aten/common/TensorProperties.cpp")
        .refuses_channels_last("NPU contiguous operator only supported contiguous memory format.")
        .route(Route::kDecomposed),
    Op("_to_copy")
        .source("Ascend/pytorch torch_npu/csrc/aten/common/ToKernelNpu.cpp")
        .refuses_channels_last("Only contiguous_format or preserve_format is supported.")
        .adjusted(cast_to_float_for_double)
        .keeps_format()
        .route(Route::kDecomposed),
    Op("clone")
        .source("Ascend/pytorch torch_npu/csrc/aten/ops/op_api/CloneKernelOpApi.cpp")
        .adjusted(clone_without_channels_last)
        .keeps_format()
        .route(Route::kDecomposed),
    Op("empty_like")
        .source("Ascend/pytorch torch_npu/csrc/aten/common/TensorFactories.cpp")
        .adjusted(empty_like_without_channels_last)
        .keeps_format()
        .route(Route::kDecomposed),
    Op("empty_strided ones_like").contiguous_results(false),
    // PyTorch makes these of ops that the card has kernels for.
    Op("_unsafe_masked_index_put_accumulate isinf ldexp.Tensor").contiguous_results(),
    // The card's strides for these were not worked out.
    Op("_fft_c2c _fft_c2r _fft_r2c").contiguous_results(false).other_strides_on_meta(),

    Op("_lazy_clone _pin_memory as_strided_ is_pinned new_empty_strided resize_as_ squeeze "
       "squeeze.dim unsqueeze")
        .route(Route::kMetadataOnly),
});

}  // namespace foothill::rules
