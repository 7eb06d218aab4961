#pragma once

#include <array>

#include "rules/float8_product.h"
#include "rules/record.h"

namespace foothill::rules {

/// Matrix products, convolutions, norms, losses and optimizers.
inline constexpr auto kLayerOps = std::to_array<OpRecord>({
    Op("matmul matmul.out").picks_kernel_by_format(),
    Op("mm mm.out")
        .matmul(Matmul::kPlain)
        .picks_kernel_by_format()
        .mixes_floats()
        .results_like("self"),
    Op("addmm addmm.out").matmul(Matmul::kAdded).picks_kernel_by_format().in_float32(),
    Op("addmm_").matmul(Matmul::kAdded).in_float32(),
    Op("bmm bmm.out")
        .matmul(Matmul::kPlain)
        .picks_kernel_by_format()
        .adjusted(broadcast_batch)
        .mixes_floats()
        .results_like("self"),
    Op("baddbmm baddbmm.out baddbmm_").matmul(Matmul::kAdded).in_float32(),
    Op("addbmm addbmm.out addbmm_").in_float32(),
    Op("addmv addmv.out addmv_").matmul(Matmul::kAdded).mixes_floats().results_like("*"),
    Op("_scaled_mm _scaled_mm_v2").check_first(float8_product),
    Op("_scaled_grouped_mm _scaled_grouped_mm_v2").check_first(grouped_float8_product),
    Op("cdist _cdist_forward").in_float32(),

    Op("convolution _convolution")
        .result_format(ResultFormat::kConvolution)
        .route(Route::kWholeOnCpu)
        .mixes_floats()
        .results_like("input"),
    Op("convolution_backward")
        .result_format(ResultFormat::kConvolution)
        .route(Route::kWholeOnCpu)
        .mixes_floats()
        .results_like("input weight weight"),
    Op("embedding_dense_backward").in_float32(),

    Op("native_group_norm").check(positive_epsilon),
    Op("native_group_norm_backward").check(few_enough_channels),
    Op("linalg_cholesky linalg_cholesky.out").check(at_most_8192_rows),
    Op("linalg_solve_triangular linalg_solve_triangular.out triangular_solve triangular_solve.X")
        .check(unit_diagonal_in_float32),
    Op("native_layer_norm")
        .corrects_meta(statistics_as_on_cpu)
        .in_float32_with_statistics()
        .results_like("input - -"),
    Op("native_layer_norm_backward").in_float32_with_statistics().results_like("input weight bias"),
    Op("native_batch_norm_backward")
        .in_float32_with_statistics()
        .results_like("input weight weight"),
    Op("native_batch_norm native_batch_norm.out _native_batch_norm_legit")
        .keeps_format()
        .corrects_meta(statistics_as_on_cpu)
        .writes_if("running_mean", "training")
        .writes_if("running_var", "training")
        .in_float32()
        .computed_by(batch_norm_with_statistics),

    Op("nll_loss_forward nll_loss_forward.output")
        .in_float32()
        .also_takes("target", kI32, c10::kLong),
    Op("nll_loss_backward nll_loss_backward.grad_input")
        .touches("self", Extent::kNone)
        .also_takes("target", kI32, c10::kLong),
    Op("nll_loss2d_forward nll_loss2d_forward.output")
        .in_float32()
        .also_takes("target", kI32, c10::kLong),
    Op("nll_loss2d_backward nll_loss2d_backward.grad_input")
        .touches("self", Extent::kNone)
        .also_takes("target", kI32, c10::kLong),
    Op("mse_loss mse_loss.out").in_float32(),
    Op("mse_loss_backward mse_loss_backward.grad_input").in_float32(),
    Op("smooth_l1_loss smooth_l1_loss.out").in_float32(),
    Op("binary_cross_entropy binary_cross_entropy.out").in_float32(),
    Op("binary_cross_entropy_backward binary_cross_entropy_backward.grad_input").in_float32(),
    Op("binary_cross_entropy_with_logits").in_float32().route(Route::kWholeOnCpu),

    Op("_fused_adamw_").writes_if("grads", "grad_scale").takes_from_host("lr"),
    Op("mkldnn_convolution _nnpack_spatial_convolution")
        .route(Route::kWholeOnCpu)
        .contiguous_results(),
    Op("_native_batch_norm_legit.out")
        .writes_if("running_mean", "training")
        .writes_if("running_var", "training")
        .in_float32(),
    Op("batch_norm_update_stats").writes("running_mean").writes("running_var"),
    Op("_batch_norm_with_update").route(Route::kNotReached).corrects_meta(statistics_as_on_cpu),
    Op("_batch_norm_with_update.out batch_norm_backward mkldnn_rnn_layer "
       "mkldnn_rnn_layer_backward")
        .route(Route::kNotReached),
    Op("_batch_norm_impl_index dropout group_norm instance_norm").route(Route::kDecomposed),
    Op("_ctc_loss _ctc_loss.Tensor _ctc_loss_backward _ctc_loss_backward.Tensor")
        .source("hicann/ops-nn loss/ctc_loss_v2")
        .in_float32()
        .takes_from_host("input_lengths")
        .takes_from_host("target_lengths"),
    Op("_fused_adam_ _fused_adam_.tensor_lr _fused_adamw_.tensor_lr _fused_sgd_ "
       "_fused_sgd_.tensor_lr")
        .writes_if("grads", "grad_scale")
        .takes_from_host("lr"),
    Op("_fused_adagrad_ _fused_adagrad_.tensor_lr")
        .writes_if("grads", "grad_scale")
        .only_reads("state_steps")
        .takes_from_host("lr"),
    Op("embedding_renorm_").touches("self", Extent::kSome),
    Op("_embedding_bag _embedding_bag_forward_only _embedding_bag_per_sample_weights_backward")
        .touches("weight", Extent::kSome),
    Op("addr addr.out _addmm_activation _addmm_activation.out").in_float32(),
    Op("_scaled_dot_product_flash_attention_for_cpu")
        .in_float32_with_statistics()
        .results_like("query -"),
    Op("_scaled_dot_product_flash_attention_for_cpu_backward").in_float32_with_statistics(),
    Op("_native_batch_norm_legit.no_stats").in_float32().corrects_meta(statistics_as_on_cpu),
    Op("_native_batch_norm_legit.no_stats_out").in_float32(),
    Op("renorm renorm.out renorm_").in_float32().computed_by(renorm_with_p_zero),
    Op("_slow_conv2d_forward _slow_conv2d_forward.output _slow_conv2d_backward.output_mask "
       "slow_conv3d_forward slow_conv3d_forward.output slow_conv_dilated2d slow_conv_transpose2d "
       "slow_conv_transpose2d.out")
        .in_float32(),
    Op("linalg_qr linalg_qr.out").source("hicann/ops-math math/qr").in_float32(kF16),
    Op("soft_margin_loss soft_margin_loss_backward").in_float32().route(Route::kWholeOnCpu),
    Op("_cdist_backward")
        .source("hicann/ops-math math/cdist")
        .in_float32()
        .computed_by(cdist_backward_of_rounded_distances),
    Op("_pdist_forward _pdist_backward").source("hicann/ops-math math/pdist").in_float32(),
    Op("multilabel_margin_loss_forward multilabel_margin_loss_forward.output "
       "multilabel_margin_loss_backward multilabel_margin_loss_backward.grad_input")
        .source("hicann/ops-nn loss/multilabel_margin_loss")
        .in_float32()
        .also_takes("target", kI32, c10::kLong),
    Op("linalg_inv_ex linalg_inv_ex.inverse")
        .source("hicann/ops-nn index/matrix_inverse")
        .in_float32_if(is_inside_a_card_kernel),
    Op("_linalg_svd linalg_eig").other_strides_on_meta(),
});

}  // namespace foothill::rules
