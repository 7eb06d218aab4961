#pragma once

#include <array>

#include "rules/record.h"

namespace foothill::rules {

/// Pooling, resampling and padding.
inline constexpr auto kImageOps = std::to_array<OpRecord>({
    Op("avg_pool2d_backward avg_pool2d_backward.grad_input")
        .touches("self", Extent::kNone)
        .in_float32(),
    Op("avg_pool3d avg_pool3d.out").in_float32(),
    Op("avg_pool3d_backward avg_pool3d_backward.grad_input")
        .touches("self", Extent::kNone)
        .in_float32(),
    Op("_adaptive_avg_pool2d_backward").touches("self", Extent::kNone).in_float32(),
    Op("_adaptive_avg_pool3d adaptive_avg_pool3d.out").in_float32(),
    Op("max_pool2d_with_indices max_pool3d_with_indices").check(no_dilation),
    Op("max_pool2d_with_indices.out max_pool3d_with_indices.out")
        .unjudged("indices")
        .check(no_dilation),
    Op("max_pool2d_with_indices_backward max_pool2d_with_indices_backward.grad_input")
        .unjudged("indices")
        .touches("self", Extent::kNone)
        .in_float32(),

    Op("upsample_linear1d upsample_linear1d.out").in_float32(),
    Op("upsample_bicubic2d upsample_bicubic2d.out").in_float32(),
    Op("upsample_trilinear3d upsample_trilinear3d.out").in_float32(),
    Op("grid_sampler_2d").in_float32(),
    Op("grid_sampler_2d_backward").in_float32(),

    Op("reflection_pad1d reflection_pad1d.out")
        .also_takes("self", kBool, c10::kByte)
        .results_like("self"),
    Op("reflection_pad2d reflection_pad2d.out")
        .also_takes("self", kBool, c10::kByte)
        .results_like("self"),
    Op("reflection_pad3d reflection_pad3d.out")
        .also_takes("self", kBool, c10::kByte)
        .results_like("self"),
    Op("adaptive_max_pool2d_backward adaptive_max_pool2d_backward.grad_input "
       "adaptive_max_pool3d_backward adaptive_max_pool3d_backward.grad_input")
        .unjudged("indices")
        .touches("self", Extent::kNone),
    Op("fractional_max_pool2d_backward fractional_max_pool2d_backward.grad_input "
       "fractional_max_pool3d_backward fractional_max_pool3d_backward.grad_input")
        .touches("self", Extent::kNone),
    Op("max_pool3d_with_indices_backward max_pool3d_with_indices_backward.grad_input")
        .unjudged("indices")
        .touches("self", Extent::kNone)
        .in_float32(),
    Op("_adaptive_avg_pool3d_backward reflection_pad1d_backward "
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
    Op("max_unpool2d max_unpool3d").other_strides_on_meta(),
    Op("affine_grid_generator_backward").check(two_dimensional_grid),
});

}  // namespace foothill::rules
