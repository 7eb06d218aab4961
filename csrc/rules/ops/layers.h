#pragma once

#include <array>

#include "rules/record.h"

namespace foothill::rules {

/// Matrix products, convolutions, norms, losses and optimizers.
inline constexpr auto kLayerOps = std::to_array<OpRecord>({
    Op("matmul matmul.out")
        .kernel("aclnnMatmul", "hicann/ops-nn matmul/mat_mul_v3")
        .max_rank(6)
        .dtypes("*", kFloats),
    Op("mm mm.out")
        .kernel("aclnnMm", "hicann/ops-nn matmul/mat_mul_v3")
        .dtypes("*", kFloats)
        .matmul(Matmul::kPlain)
        .mixes_floats()
        .results_like("self"),
    Op("addmm addmm.out addmm_")
        .kernel("aclnnAddmm", "hicann/ops-nn matmul/mat_mul_v3")
        .dtypes("*", kFloats)
        .matmul(Matmul::kAdded)
        .in_float32(),
    Op("bmm bmm.out")
        .kernel("aclnnBatchMatMul", "hicann/ops-nn matmul/batch_mat_mul_v3")
        .dtypes("*", kFloats)
        .matmul(Matmul::kPlain)
        .mixes_floats()
        .results_like("self"),
    Op("baddbmm baddbmm.out baddbmm_")
        .kernel("aclnnBaddbmm", "hicann/ops-nn matmul/batch_mat_mul_v3")
        .dtypes("*", kFloats)
        .matmul(Matmul::kAdded)
        .in_float32(),
    Op("addbmm addbmm.out addbmm_")
        .kernel("aclnnAddbmm", "hicann/ops-nn matmul/batch_mat_mul_v3")
        .dtypes("*", kFloats)
        .in_float32(),
    Op("mv mv.out").kernel("aclnnMv", "hicann/ops-nn matmul/mv").dtypes("self", kFloats),
    Op("addmv addmv.out addmv_")
        .kernel("aclnnAddmv", "hicann/ops-nn matmul/addmv")
        .dtypes("mat", kReal)
        .matmul(Matmul::kAdded)
        .mixes_floats()
        .results_like("*"),
    Op("dot dot.out vdot vdot.out")
        .kernel("aclnnDot", "hicann/ops-math math/dot")
        .dtypes("self", kFloats | kU8 | kI8 | kI32),
    // What the fused kernels do not take goes to the plain formula, and fails in its matmul.
    Op("scaled_dot_product_attention")
        .kernel("aclnnMatmul", "hicann/ops-nn matmul/mat_mul_v3")
        .dtypes("query", kFloats),
    Op("cdist _cdist_forward")
        .kernel("aclnnCdist", "hicann/ops-math math/cdist")
        .dtypes("x1", kFloats)
        .in_float32(),

    Op("convolution _convolution")
        .kernel("aclnnConvolution", "hicann/ops-nn conv/convolution_forward")
        .dtypes("input", kFloats)
        .route(Route::kWholeOnCpu)
        .mixes_floats()
        .results_like("input"),
    Op("convolution_backward")
        .kernel("aclnnConvolutionBackward", "hicann/ops-nn conv/convolution_backward")
        .dtypes("input", kFloats)
        .route(Route::kWholeOnCpu)
        .mixes_floats()
        .results_like("input weight weight"),
    Op("embedding")
        .kernel("aclnnEmbedding", "hicann/ops-nn index/embedding")
        .dtypes("weight", kClassic),
    Op("embedding_dense_backward")
        .kernel("aclnnEmbeddingDenseBackward", "hicann/ops-nn index/embedding_dense_grad_v2")
        .dtypes("grad_output", kFloats)
        .in_float32(),

    Op("native_layer_norm")
        .kernel("aclnnLayerNorm", "hicann/ops-nn norm/layer_norm_v4")
        .dtypes("input", kFloats)
        .in_float32_with_statistics()
        .results_like("input - -"),
    Op("native_layer_norm_backward")
        .kernel("aclnnLayerNormBackward", "hicann/ops-nn norm/layer_norm_grad_v3")
        .dtypes("input", kFloats)
        .in_float32_with_statistics()
        .results_like("input weight bias"),
    Op("native_group_norm")
        .kernel("aclnnGroupNorm", "hicann/ops-nn norm/group_norm")
        .dtypes("input", kFloats),
    Op("native_group_norm_backward")
        .kernel("aclnnGroupNormBackward", "hicann/ops-nn norm/group_norm_grad")
        .dtypes("grad_out", kFloats),
    Op("native_batch_norm native_batch_norm.out _native_batch_norm_legit")
        .kernel("aclnnBatchNorm", "hicann/ops-nn norm/batch_norm_v3")
        .dtypes("input", kFloats)
        .writes_if("running_mean", "training")
        .writes_if("running_var", "training")
        .in_float32()
        .computed_by(batch_norm_with_statistics),
    Op("native_batch_norm_backward")
        .kernel("aclnnBatchNormBackward", "hicann/ops-nn norm/batch_norm_grad_v3")
        .dtypes("input", kFloats),

    Op("nll_loss_forward nll_loss_forward.output")
        .kernel("aclnnNLLLoss", "hicann/ops-nn loss/nll_loss")
        .dtypes("self", kFloats)
        .in_float32()
        .also_takes("target", kI32, c10::kLong),
    Op("nll_loss_backward nll_loss_backward.grad_input")
        .kernel("aclnnNLLLossBackward", "hicann/ops-nn loss/nll_loss_grad")
        .dtypes("self", kFloats)
        .touches("self", Extent::kNone)
        .also_takes("target", kI32, c10::kLong),
    Op("nll_loss2d_forward nll_loss2d_forward.output")
        .kernel("aclnnNLLLoss2d", "hicann/ops-nn loss/nll_loss")
        .dtypes("self", kFloats)
        .in_float32()
        .also_takes("target", kI32, c10::kLong),
    Op("nll_loss2d_backward nll_loss2d_backward.grad_input")
        .kernel("aclnnNLLLoss2dBackward", "hicann/ops-nn loss/nll_loss_grad")
        .dtypes("self", kFloats)
        .touches("self", Extent::kNone)
        .also_takes("target", kI32, c10::kLong),
    Op("mse_loss mse_loss.out")
        .kernel("aclnnMseLoss", "hicann/ops-nn loss/mse_loss")
        .dtypes("*", kFloats)
        .in_float32(),
    Op("mse_loss_backward mse_loss_backward.grad_input")
        .kernel("aclnnMseLossBackward", "hicann/ops-nn loss/mse_loss_grad_v2")
        .dtypes("self", kFloats)
        .in_float32(),
    Op("l1_loss").kernel("aclnnL1Loss", "hicann/ops-nn loss/lp_loss").dtypes("*", kFloats | kI64),
    Op("smooth_l1_loss smooth_l1_loss.out")
        .kernel("aclnnSmoothL1Loss", "hicann/ops-nn loss/smooth_l1_loss_v2")
        .dtypes("self", kFloats)
        .dtypes("target", kFloats)
        .in_float32(),
    Op("smooth_l1_loss_backward smooth_l1_loss_backward.grad_input")
        .kernel("aclnnSmoothL1LossBackward", "hicann/ops-nn loss/smooth_l1_loss_grad_v2")
        .dtypes("self", kFloats),
    Op("binary_cross_entropy binary_cross_entropy.out")
        .kernel("aclnnBinaryCrossEntropy", "hicann/ops-nn loss/binary_cross_entropy")
        .dtypes("self", kFloats)
        .in_float32(),
    Op("binary_cross_entropy_backward binary_cross_entropy_backward.grad_input")
        .kernel("aclnnBinaryCrossEntropyBackward", "hicann/ops-nn loss/binary_cross_entropy_grad")
        .dtypes("self", kFloats)
        .in_float32(),
    Op("binary_cross_entropy_with_logits")
        .kernel("aclnnBinaryCrossEntropyWithLogits",
                "hicann/ops-nn loss/sigmoid_cross_entropy_with_logits_v2")
        .dtypes("self", kFloats)
        .dtypes("target", kFloats)
        .in_float32()
        .route(Route::kWholeOnCpu),
    Op("kl_div")
        .kernel("aclnnKlDiv", "hicann/ops-math math/kl_div_v2")
        .dtypes("self", kFloats)
        .dtypes("target", kFloats),

    Op("_fused_adamw_")
        .kernel("aclnnApplyAdamWV2", "hicann/ops-nn optim/apply_adam_w_v2")
        .any_rank()
        .dtypes("self", kFloats)
        .dtypes("self", chip::k310P, kFloats)
        .writes_if("grads", "grad_scale")
        .takes_from_host("lr"),
    // The slow route calls lerp for each tensor, which has the same list.
    Op("_foreach_lerp.Scalar _foreach_lerp_.Scalar")
        .kernel("aclnnForeachLerpScalar", "hicann/ops-nn foreach/foreach_lerp_scalar")
        .any_rank()
        .dtypes("self", kFloats),

    // Ops whose limits on the card are not recorded.
    Op("mkldnn_convolution _nnpack_spatial_convolution")
        .route(Route::kWholeOnCpu)
        .contiguous_results(),
    Op("_native_batch_norm_legit.out")
        .writes_if("running_mean", "training")
        .writes_if("running_var", "training")
        .in_float32(),
    Op("batch_norm_update_stats").writes("running_mean").writes("running_var"),
    Op("_batch_norm_with_update _batch_norm_with_update.out batch_norm_backward mkldnn_rnn_layer "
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
    Op("_native_batch_norm_legit.no_stats _native_batch_norm_legit.no_stats_out").in_float32(),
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
});

}  // namespace foothill::rules
