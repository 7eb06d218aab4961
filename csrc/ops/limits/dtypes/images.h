#pragma once

#include <array>

#include "ops/limits/dtypes/sets.h"

namespace foothill::ops::dtypes {

/// Pooling, resampling and padding.
inline constexpr auto kImageRows = std::to_array<DtypeRow>({
    {"avg_pool2d avg_pool2d.out", "self", "aclnnAvgPool2d", kFloats, kGraph,
     "hicann/ops-nn pooling/avg_pool3_d"},
    {"avg_pool2d_backward avg_pool2d_backward.grad_input", "self", "aclnnAvgPool2dBackward",
     kFloats, kGraph, "hicann/ops-nn pooling/avg_pool3_d_grad"},
    {"avg_pool3d avg_pool3d.out", "self", "aclnnAvgPool3d", kFloats, kGraph,
     "hicann/ops-nn pooling/avg_pool3_d"},
    {"avg_pool3d_backward avg_pool3d_backward.grad_input", "self", "aclnnAvgPool3dBackward",
     kFloats, kGraph, "hicann/ops-nn pooling/avg_pool3_d_grad"},
    // adaptive_avg_pool2d itself is a mean when the result is 1 by 1.
    {"_adaptive_avg_pool2d adaptive_avg_pool2d.out", "self", "aclnnAdaptiveAvgPool2d", kFloats,
     kGraph, "hicann/ops-nn pooling/adaptive_avg_pool2d"},
    {"_adaptive_avg_pool2d_backward", "self", "aclnnAdaptiveAvgPool2dBackward", kFloats, kGraph,
     "hicann/ops-nn pooling/adaptive_avg_pool2d_grad"},
    {"_adaptive_avg_pool3d adaptive_avg_pool3d.out", "self", "aclnnAdaptiveAvgPool3d", kFloats,
     kGraph, "hicann/ops-nn pooling/adaptive_avg_pool3d"},
    {"max_pool2d_with_indices max_pool2d_with_indices.out", "self", "aclnnMaxPool2dWithMask",
     kFloats, kGraph, "hicann/ops-nn pooling/max_pool3d_with_argmax_v2"},
    {"max_pool2d_with_indices_backward max_pool2d_with_indices_backward.grad_input", "self",
     "aclnnMaxPool2dWithMaskBackward", kFloats, kGraph,
     "hicann/ops-nn pooling/max_pool3d_grad_with_argmax"},

    {"upsample_nearest1d upsample_nearest1d.out", "self", "aclnnUpsampleNearest1dV2",
     kAllFloats | kU8, kGraph, "hicann/ops-cv image/upsample_nearest3d"},
    {"upsample_nearest2d upsample_nearest2d.out", "self", "aclnnUpsampleNearest2dV2",
     kAllFloats | kU8, kGraph, "hicann/ops-cv image/upsample_nearest3d"},
    {"upsample_nearest2d_backward upsample_nearest2d_backward.grad_input", "grad_output",
     "aclnnUpsampleNearest2dBackward", kFloats, kGraph,
     "hicann/ops-cv image/upsample_nearest2d_grad"},
    {"upsample_nearest3d upsample_nearest3d.out", "self", "aclnnUpsampleNearest3d", kAllFloats,
     kGraph, "hicann/ops-cv image/upsample_nearest3d"},
    {"_upsample_nearest_exact2d _upsample_nearest_exact2d.out", "self",
     "aclnnUpsampleNearestExact2d", kFloats | kU8, kFloats | kU8,
     "hicann/ops-cv image/upsample_nearest"},
    {"upsample_linear1d upsample_linear1d.out", "self", "aclnnUpsampleLinear1d", kFloats, kGraph,
     "hicann/ops-cv image/upsample_linear1d"},
    // The kernel lists float64, but its caller in op-plugin refuses it.
    {"upsample_bilinear2d upsample_bilinear2d.out", "self", "aclnnUpsampleBilinear2d", kFloats,
     kGraph, "hicann/ops-cv image/upsample_bilinear2d"},
    {"upsample_bicubic2d upsample_bicubic2d.out", "self", "aclnnUpsampleBicubic2d", kFloats, kGraph,
     "hicann/ops-cv image/upsample_bicubic2d"},
    {"upsample_bicubic2d_backward upsample_bicubic2d_backward.grad_input", "grad_output",
     "aclnnUpsampleBicubic2dBackward", kFloats, kGraph,
     "hicann/ops-cv image/upsample_bicubic2d_grad"},
    {"upsample_trilinear3d upsample_trilinear3d.out", "self", "aclnnUpsampleTrilinear3d",
     kAllFloats, kGraph, "hicann/ops-cv image/resize_upsample_trilinear"},
    {"grid_sampler_2d", "input", "aclnnGridSampler2D", kAllFloats, kGraph,
     "hicann/ops-cv image/grid_sample"},
    {"grid_sampler_2d_backward", "input", "aclnnGridSampler2DBackward", kAllFloats, kGraph,
     "hicann/ops-cv image/grid_sampler2_d_grad"},
    {"im2col im2col.out", "self", "aclnnIm2col", kFloats, kGraph,
     "hicann/ops-math conversion/im2col"},
    {"col2im col2im.out", "self", "aclnnIm2colBackward", kFloats, kGraph,
     "hicann/ops-cv image/col2im"},

    {"constant_pad_nd", "self", "aclnnConstantPadNd", kClassic | kWideUnsigned, kGraph,
     "hicann/ops-math conversion/pad_v3"},
    {"reflection_pad1d reflection_pad1d.out", "self", "aclnnReflectionPad1d", kClassic, kGraph,
     "hicann/ops-math conversion/mirror_pad"},
    {"reflection_pad2d reflection_pad2d.out", "self", "aclnnReflectionPad2d", kClassic, kGraph,
     "hicann/ops-math conversion/mirror_pad"},
    {"reflection_pad3d reflection_pad3d.out", "self", "aclnnReflectionPad3d", kClassic, kReal,
     "hicann/ops-math conversion/mirror_pad"},
});

}  // namespace foothill::ops::dtypes
