#pragma once

#include <array>

#include "rules/record.h"

namespace foothill::rules {

/// Pooling, resampling and padding.
inline constexpr auto kImageOps = std::to_array<OpRecord>({
    Op("avg_pool2d avg_pool2d.out")
        .kernel("aclnnAvgPool2d", "hicann/ops-nn pooling/avg_pool3_d")
        .dtypes("self", kFloats),
    Op("avg_pool2d_backward avg_pool2d_backward.grad_input")
        .kernel("aclnnAvgPool2dBackward", "hicann/ops-nn pooling/avg_pool3_d_grad")
        .dtypes("self", kFloats)
        .touches("self", Extent::kNone)
        .in_float32(),
    Op("avg_pool3d avg_pool3d.out")
        .kernel("aclnnAvgPool3d", "hicann/ops-nn pooling/avg_pool3_d")
        .dtypes("self", kFloats)
        .in_float32(),
    Op("avg_pool3d_backward avg_pool3d_backward.grad_input")
        .kernel("aclnnAvgPool3dBackward", "hicann/ops-nn pooling/avg_pool3_d_grad")
        .dtypes("self", kFloats)
        .touches("self", Extent::kNone)
        .in_float32(),
    // adaptive_avg_pool2d itself is a mean when the result is 1 by 1.
    Op("_adaptive_avg_pool2d adaptive_avg_pool2d.out")
        .kernel("aclnnAdaptiveAvgPool2d", "hicann/ops-nn pooling/adaptive_avg_pool2d")
        .dtypes("self", kFloats),
    Op("_adaptive_avg_pool2d_backward")
        .kernel("aclnnAdaptiveAvgPool2dBackward", "hicann/ops-nn pooling/adaptive_avg_pool2d_grad")
        .dtypes("self", kFloats)
        .touches("self", Extent::kNone)
        .in_float32(),
    Op("_adaptive_avg_pool3d adaptive_avg_pool3d.out")
        .kernel("aclnnAdaptiveAvgPool3d", "hicann/ops-nn pooling/adaptive_avg_pool3d")
        .dtypes("self", kFloats)
        .in_float32(),
    Op("max_pool2d_with_indices max_pool2d_with_indices.out")
        .kernel("aclnnMaxPool2dWithMask", "hicann/ops-nn pooling/max_pool3d_with_argmax_v2")
        .dtypes("self", kFloats)
        .check(no_dilation),
    Op("max_pool2d_with_indices_backward max_pool2d_with_indices_backward.grad_input")
        .kernel("aclnnMaxPool2dWithMaskBackward",
                "hicann/ops-nn pooling/max_pool3d_grad_with_argmax")
        .dtypes("self", kFloats)
        .touches("self", Extent::kNone)
        .in_float32(),

    Op("upsample_nearest1d upsample_nearest1d.out")
        .kernel("aclnnUpsampleNearest1dV2", "hicann/ops-cv image/upsample_nearest3d")
        .dtypes("self", kAllFloats | kU8),
    Op("upsample_nearest2d upsample_nearest2d.out")
        .kernel("aclnnUpsampleNearest2dV2", "hicann/ops-cv image/upsample_nearest3d")
        .dtypes("self", kAllFloats | kU8),
    Op("upsample_nearest2d_backward upsample_nearest2d_backward.grad_input")
        .kernel("aclnnUpsampleNearest2dBackward", "hicann/ops-cv image/upsample_nearest2d_grad")
        .dtypes("grad_output", kFloats),
    Op("upsample_nearest3d upsample_nearest3d.out")
        .kernel("aclnnUpsampleNearest3d", "hicann/ops-cv image/upsample_nearest3d")
        .dtypes("self", kAllFloats),
    Op("_upsample_nearest_exact2d _upsample_nearest_exact2d.out")
        .kernel("aclnnUpsampleNearestExact2d", "hicann/ops-cv image/upsample_nearest")
        .dtypes("self", kFloats | kU8)
        .dtypes("self", chip::k310P, kFloats | kU8),
    Op("upsample_linear1d upsample_linear1d.out")
        .kernel("aclnnUpsampleLinear1d", "hicann/ops-cv image/upsample_linear1d")
        .dtypes("self", kFloats)
        .in_float32(),
    // The kernel lists float64, but its caller in op-plugin refuses it.
    Op("upsample_bilinear2d upsample_bilinear2d.out")
        .kernel("aclnnUpsampleBilinear2d", "hicann/ops-cv image/upsample_bilinear2d")
        .dtypes("self", kFloats),
    Op("upsample_bicubic2d upsample_bicubic2d.out")
        .kernel("aclnnUpsampleBicubic2d", "hicann/ops-cv image/upsample_bicubic2d")
        .dtypes("self", kFloats)
        .in_float32(),
    Op("upsample_bicubic2d_backward upsample_bicubic2d_backward.grad_input")
        .kernel("aclnnUpsampleBicubic2dBackward", "hicann/ops-cv image/upsample_bicubic2d_grad")
        .dtypes("grad_output", kFloats),
    Op("upsample_trilinear3d upsample_trilinear3d.out")
        .kernel("aclnnUpsampleTrilinear3d", "hicann/ops-cv image/resize_upsample_trilinear")
        .dtypes("self", kAllFloats)
        .in_float32(),
    Op("grid_sampler_2d")
        .kernel("aclnnGridSampler2D", "hicann/ops-cv image/grid_sample")
        .dtypes("input", kAllFloats)
        .in_float32(),
    Op("grid_sampler_2d_backward")
        .kernel("aclnnGridSampler2DBackward", "hicann/ops-cv image/grid_sampler2_d_grad")
        .dtypes("input", kAllFloats)
        .in_float32(),
    Op("im2col im2col.out")
        .kernel("aclnnIm2col", "hicann/ops-math conversion/im2col")
        .dtypes("self", kFloats),
    Op("col2im col2im.out")
        .kernel("aclnnIm2colBackward", "hicann/ops-cv image/col2im")
        .dtypes("self", kFloats),

    Op("constant_pad_nd")
        .kernel("aclnnConstantPadNd", "hicann/ops-math conversion/pad_v3")
        .dtypes("self", kClassic | kWideUnsigned),
    Op("reflection_pad1d reflection_pad1d.out")
        .kernel("aclnnReflectionPad1d", "hicann/ops-math conversion/mirror_pad")
        .dtypes("self", kClassic)
        .also_takes("self", kBool, c10::kByte)
        .results_like("self"),
    Op("reflection_pad2d reflection_pad2d.out")
        .kernel("aclnnReflectionPad2d", "hicann/ops-math conversion/mirror_pad")
        .dtypes("self", kClassic)
        .also_takes("self", kBool, c10::kByte)
        .results_like("self"),
    Op("reflection_pad3d reflection_pad3d.out")
        .kernel("aclnnReflectionPad3d", "hicann/ops-math conversion/mirror_pad")
        .dtypes("self", kClassic)
        .also_takes("self", kBool, c10::kByte)
        .results_like("self")
        .dtypes("self", chip::k310P, kReal),

    // Ops whose limits on the card are not recorded.
    Op("adaptive_max_pool2d_backward adaptive_max_pool2d_backward.grad_input "
       "adaptive_max_pool3d_backward adaptive_max_pool3d_backward.grad_input "
       "fractional_max_pool2d_backward fractional_max_pool2d_backward.grad_input "
       "fractional_max_pool3d_backward fractional_max_pool3d_backward.grad_input")
        .touches("self", Extent::kNone),
    Op("_adaptive_avg_pool3d_backward max_pool3d_with_indices_backward "
       "max_pool3d_with_indices_backward.grad_input reflection_pad1d_backward "
       "reflection_pad1d_backward.grad_input reflection_pad2d_backward "
       "reflection_pad2d_backward.grad_input reflection_pad3d_backward "
       "reflection_pad3d_backward.grad_input replication_pad1d_backward "
       "replication_pad1d_backward.grad_input replication_pad2d_backward "
       "replication_pad2d_backward.grad_input replication_pad3d_backward "
       "replication_pad3d_backward.grad_input")
        .touches("self", Extent::kNone)
        .in_float32(),
    Op("_grid_sampler_2d_cpu_fallback _grid_sampler_2d_cpu_fallback_backward")
        .route(Route::kWholeOnCpu),
    Op("pad max_pool1d max_pool2d max_pool3d").route(Route::kDecomposed),
    Op("grid_sampler_3d grid_sampler_3d_backward unfold_backward").in_float32(),
    Op("_upsample_bilinear2d_aa _upsample_bilinear2d_aa.out _upsample_bilinear2d_aa_backward "
       "_upsample_bilinear2d_aa_backward.grad_input _upsample_bicubic2d_aa "
       "_upsample_bicubic2d_aa.out _upsample_bicubic2d_aa_backward "
       "_upsample_bicubic2d_aa_backward.grad_input")
        .source("Ascend/op-plugin test/test_base_ops")
        .in_float32(),
});

}  // namespace foothill::rules
