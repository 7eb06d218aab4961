#pragma once

#include <array>

#include "ops/limits/dtypes/sets.h"

namespace foothill::ops::dtypes {

/// Matrix products, convolutions, norms, losses and optimizers.
inline constexpr auto kLayerRows = std::to_array<DtypeRow>({
    {"matmul matmul.out", "*", "aclnnMatmul", kFloats, kGraph, "hicann/ops-nn matmul/mat_mul_v3"},
    {"mm mm.out", "*", "aclnnMm", kFloats, kGraph, "hicann/ops-nn matmul/mat_mul_v3"},
    {"addmm addmm.out addmm_", "*", "aclnnAddmm", kFloats, kGraph,
     "hicann/ops-nn matmul/mat_mul_v3"},
    {"bmm bmm.out", "*", "aclnnBatchMatMul", kFloats, kGraph,
     "hicann/ops-nn matmul/batch_mat_mul_v3"},
    {"baddbmm baddbmm.out baddbmm_", "*", "aclnnBaddbmm", kFloats, kGraph,
     "hicann/ops-nn matmul/batch_mat_mul_v3"},
    {"addbmm addbmm.out addbmm_", "*", "aclnnAddbmm", kFloats, kGraph,
     "hicann/ops-nn matmul/batch_mat_mul_v3"},
    {"mv mv.out", "self", "aclnnMv", kFloats, kGraph, "hicann/ops-nn matmul/mv"},
    {"addmv addmv.out addmv_", "mat", "aclnnAddmv", kReal, kGraph, "hicann/ops-nn matmul/addmv"},
    {"dot dot.out vdot vdot.out", "self", "aclnnDot", kFloats | kU8 | kI8 | kI32, kGraph,
     "hicann/ops-math math/dot"},
    // What the fused kernels do not take goes to the plain formula, and fails in its matmul.
    {"scaled_dot_product_attention", "query", "aclnnMatmul", kFloats, kGraph,
     "hicann/ops-nn matmul/mat_mul_v3"},
    {"cdist _cdist_forward", "x1", "aclnnCdist", kFloats, kGraph, "hicann/ops-math math/cdist"},

    {"convolution _convolution", "input", "aclnnConvolution", kFloats, kGraph,
     "hicann/ops-nn conv/convolution_forward"},
    {"convolution_backward", "input", "aclnnConvolutionBackward", kFloats, kGraph,
     "hicann/ops-nn conv/convolution_backward"},
    {"embedding", "weight", "aclnnEmbedding", kClassic, kGraph, "hicann/ops-nn index/embedding"},
    {"embedding_dense_backward", "grad_output", "aclnnEmbeddingDenseBackward", kFloats, kGraph,
     "hicann/ops-nn index/embedding_dense_grad_v2"},

    {"native_layer_norm", "input", "aclnnLayerNorm", kFloats, kGraph,
     "hicann/ops-nn norm/layer_norm_v4"},
    {"native_layer_norm_backward", "input", "aclnnLayerNormBackward", kFloats, kGraph,
     "hicann/ops-nn norm/layer_norm_grad_v3"},
    {"native_group_norm", "input", "aclnnGroupNorm", kFloats, kGraph,
     "hicann/ops-nn norm/group_norm"},
    {"native_group_norm_backward", "grad_out", "aclnnGroupNormBackward", kFloats, kGraph,
     "hicann/ops-nn norm/group_norm_grad"},
    {"native_batch_norm native_batch_norm.out _native_batch_norm_legit", "input", "aclnnBatchNorm",
     kFloats, kGraph, "hicann/ops-nn norm/batch_norm_v3"},
    {"native_batch_norm_backward", "input", "aclnnBatchNormBackward", kFloats, kGraph,
     "hicann/ops-nn norm/batch_norm_grad_v3"},

    {"nll_loss_forward nll_loss_forward.output", "self", "aclnnNLLLoss", kFloats, kGraph,
     "hicann/ops-nn loss/nll_loss"},
    {"nll_loss_backward nll_loss_backward.grad_input", "self", "aclnnNLLLossBackward", kFloats,
     kGraph, "hicann/ops-nn loss/nll_loss_grad"},
    {"nll_loss2d_forward nll_loss2d_forward.output", "self", "aclnnNLLLoss2d", kFloats, kGraph,
     "hicann/ops-nn loss/nll_loss"},
    {"nll_loss2d_backward nll_loss2d_backward.grad_input", "self", "aclnnNLLLoss2dBackward",
     kFloats, kGraph, "hicann/ops-nn loss/nll_loss_grad"},
    {"mse_loss mse_loss.out", "*", "aclnnMseLoss", kFloats, kGraph, "hicann/ops-nn loss/mse_loss"},
    {"mse_loss_backward mse_loss_backward.grad_input", "self", "aclnnMseLossBackward", kFloats,
     kGraph, "hicann/ops-nn loss/mse_loss_grad_v2"},
    {"l1_loss", "*", "aclnnL1Loss", kFloats | kI64, kGraph, "hicann/ops-nn loss/lp_loss"},
    {"smooth_l1_loss smooth_l1_loss.out", "self", "aclnnSmoothL1Loss", kFloats, kGraph,
     "hicann/ops-nn loss/smooth_l1_loss_v2"},
    {"smooth_l1_loss smooth_l1_loss.out", "target", "aclnnSmoothL1Loss", kFloats, kGraph,
     "hicann/ops-nn loss/smooth_l1_loss_v2"},
    {"smooth_l1_loss_backward smooth_l1_loss_backward.grad_input", "self",
     "aclnnSmoothL1LossBackward", kFloats, kGraph, "hicann/ops-nn loss/smooth_l1_loss_grad_v2"},
    {"binary_cross_entropy binary_cross_entropy.out", "self", "aclnnBinaryCrossEntropy", kFloats,
     kGraph, "hicann/ops-nn loss/binary_cross_entropy"},
    {"binary_cross_entropy_backward binary_cross_entropy_backward.grad_input", "self",
     "aclnnBinaryCrossEntropyBackward", kFloats, kGraph,
     "hicann/ops-nn loss/binary_cross_entropy_grad"},
    {"binary_cross_entropy_with_logits", "self", "aclnnBinaryCrossEntropyWithLogits", kFloats,
     kGraph, "hicann/ops-nn loss/sigmoid_cross_entropy_with_logits_v2"},
    {"binary_cross_entropy_with_logits", "target", "aclnnBinaryCrossEntropyWithLogits", kFloats,
     kGraph, "hicann/ops-nn loss/sigmoid_cross_entropy_with_logits_v2"},
    {"kl_div", "self", "aclnnKlDiv", kFloats, kGraph, "hicann/ops-math math/kl_div_v2"},
    {"kl_div", "target", "aclnnKlDiv", kFloats, kGraph, "hicann/ops-math math/kl_div_v2"},

    {"_fused_adamw_", "self", "aclnnApplyAdamWV2", kFloats, kFloats,
     "hicann/ops-nn optim/apply_adam_w_v2"},
    // The slow route calls lerp for each tensor, which has the same list.
    {"_foreach_lerp.Scalar _foreach_lerp_.Scalar", "self", "aclnnForeachLerpScalar", kFloats,
     kGraph, "hicann/ops-nn foreach/foreach_lerp_scalar"},
});

}  // namespace foothill::ops::dtypes
