#pragma once

#include <array>

#include "rules/record.h"

namespace foothill::rules {

/// Activation functions and their gradients.
inline constexpr auto kActivationOps = std::to_array<OpRecord>({
    Op("_softmax _softmax.out")
        .kernel("aclnnSoftmax", "hicann/ops-nn activation/softmax_v2")
        .dtypes("self", kAllFloats)
        .in_float32_if(is_not_half_to_float)
        .computed_by(softmax_to_float),
    Op("_softmax_backward_data _softmax_backward_data.out")
        .kernel("aclnnSoftmaxBackward", "hicann/ops-nn activation/softmax_grad")
        .dtypes("grad_output", kFloats)
        .also_takes("input_dtype", kF16, c10::kFloat)
        .computed_by(softmax_backward_to_half),
    Op("_log_softmax _log_softmax.out")
        .kernel("aclnnLogSoftmax", "hicann/ops-nn activation/log_softmax_v2")
        .dtypes("self", kAllFloats)
        .in_float32_if(is_not_half_to_float)
        .computed_by(softmax_to_float),
    Op("_log_softmax_backward_data _log_softmax_backward_data.out")
        .kernel("aclnnLogSoftmaxBackward", "hicann/ops-nn activation/log_softmax_grad")
        .dtypes("grad_output", kFloats)
        .also_takes("input_dtype", kF16, c10::kFloat)
        .computed_by(softmax_backward_to_half),
    Op("gelu gelu.out gelu_")
        .kernel("aclnnGelu", "hicann/ops-nn activation/gelu")
        .dtypes("self", kFloats)
        .adjusted(use_tanh),
    Op("gelu_backward")
        .kernel("aclnnGeluBackward", "hicann/ops-nn activation/gelu_grad")
        .dtypes("*", kFloats),
    Op("silu silu.out silu_")
        .kernel("aclnnSilu", "hicann/ops-nn activation/swish")
        .any_rank()
        .dtypes("self", kFloats),
    Op("silu_backward silu_backward.grad_input")
        .kernel("aclnnSiluBackward", "hicann/ops-nn activation/silu_grad")
        .dtypes("self", kFloats),
    Op("relu relu_")
        .kernel("aclnnRelu", "hicann/ops-nn activation/relu")
        .dtypes("self", kFloats | (kInts & ~kI16)),
    Op("threshold threshold.out threshold_")
        .kernel("aclnnThreshold", "hicann/ops-nn activation/threshold")
        .dtypes("self", kFloats | kInts),
    Op("threshold_backward")
        .kernel("aclnnThresholdBackward", "hicann/ops-nn activation/threshold_grad_v2_d")
        .dtypes("self", kFloats | kU8 | kI8 | kI32),
    Op("leaky_relu leaky_relu.out leaky_relu_")
        .kernel("aclnnLeakyRelu", "hicann/ops-nn activation/leaky_relu")
        .dtypes("self", kAllFloats),
    Op("leaky_relu_backward")
        .kernel("aclnnLeakyReluBackward", "hicann/ops-nn activation/leaky_relu_grad")
        .dtypes("self", kAllFloats),
    Op("_prelu_kernel")
        .kernel("aclnnPrelu", "hicann/ops-nn activation/p_relu")
        .dtypes("self", kFloats),
    Op("_prelu_kernel_backward")
        .kernel("aclnnPreluBackward", "hicann/ops-nn activation/p_relu_grad_update")
        .dtypes("self", kFloats),
    Op("elu elu.out elu_")
        .kernel("aclnnElu", "hicann/ops-nn activation/elu")
        .dtypes("self", kAllFloats),
    Op("elu_backward elu_backward.grad_input")
        .kernel("aclnnEluBackward", "hicann/ops-nn activation/elu_grad_v2")
        .dtypes("grad_output", kFloats),
    Op("sigmoid sigmoid.out sigmoid_")
        .kernel("aclnnSigmoid", "hicann/ops-nn activation/sigmoid")
        .dtypes("self", kClassic),
    Op("sigmoid_backward sigmoid_backward.grad_input")
        .kernel("aclnnSigmoidBackward", "hicann/ops-nn activation/sigmoid_grad")
        .dtypes("output", kAllFloats | kComplex)
        .in_float32(),
    Op("log_sigmoid log_sigmoid.out log_sigmoid_forward log_sigmoid_forward.output")
        .kernel("aclnnLogSigmoidForward", "hicann/ops-nn activation/log_sigmoid")
        .any_rank()
        .dtypes("self", kFloats),
    Op("log_sigmoid_backward log_sigmoid_backward.grad_input")
        .kernel("aclnnLogSigmoidBackward", "hicann/ops-nn activation/logsigmoid_grad")
        .any_rank()
        .dtypes("self", kFloats),
    Op("tanh tanh.out tanh_")
        .kernel("aclnnTanh", "hicann/ops-math math/tanh")
        .dtypes("self", kRealButF64),
    Op("tanh_backward tanh_backward.grad_input")
        .kernel("aclnnTanhBackward", "hicann/ops-math math/tanh_grad")
        .dtypes("output", kAllFloats),
    Op("softplus softplus.out")
        .kernel("aclnnSoftplus", "hicann/ops-nn activation/softplus_v2")
        .dtypes("self", kFloats),
    Op("softplus_backward softplus_backward.grad_input")
        .kernel("aclnnSoftplusBackward", "hicann/ops-nn activation/softplus_v2_grad")
        .dtypes("grad_output", kAllFloats),
    Op("mish mish.out mish_")
        .kernel("aclnnMish", "hicann/ops-nn activation/mish")
        .dtypes("self", kFloats),
    Op("mish_backward")
        .kernel("aclnnMishBackward", "hicann/ops-nn activation/mish_grad")
        .dtypes("self", kFloats),
    Op("glu glu.out").kernel("aclnnGlu", "hicann/ops-nn activation/glu").dtypes("self", kAllFloats),
    Op("glu_backward glu_backward.grad_input")
        .kernel("aclnnGluBackward", "hicann/ops-nn activation/glu_grad")
        .dtypes("self", kAllFloats)
        .in_float32(),
    Op("hardswish hardswish.out hardswish_")
        .kernel("aclnnHardswish", "hicann/ops-nn activation/hard_swish")
        .any_rank()
        .dtypes("self", kFloats),
    Op("hardswish_backward")
        .kernel("aclnnHardswishBackwardV2", "hicann/ops-nn activation/hard_swish_grad_v2")
        .dtypes("self", kFloats),
    Op("hardsigmoid hardsigmoid.out hardsigmoid_")
        .kernel("aclnnHardsigmoid", "hicann/ops-nn activation/hard_sigmoid")
        .dtypes("self", kFloats | kI32)
        .also_takes("self", kI32, c10::kFloat)
        .results_like("self"),
    Op("hardsigmoid_backward")
        .kernel("aclnnHardsigmoidBackward", "hicann/ops-nn activation/hard_sigmoid_grad")
        .dtypes("self", kFloats),
    Op("hardtanh hardtanh.out hardtanh_")
        .kernel("aclnnHardtanh", "hicann/ops-math conversion/clip_by_value_v2")
        .dtypes("self", kNumbers),
    Op("hardtanh_backward hardtanh_backward.grad_input")
        .kernel("aclnnHardtanhBackward", "hicann/ops-nn activation/hardtanh_grad")
        .dtypes("self", kFloats),

    // Ops whose limits on the card are not recorded.
    Op("rrelu_with_noise rrelu_with_noise.out rrelu_with_noise_")
        .writes_if("noise", "training")
        .in_float32(),
    Op("logit logit.out logit_ logit_backward logit_backward.grad_input").in_float32(),
    Op("_add_relu.Scalar _add_relu.Tensor _add_relu.out _add_relu_.Scalar _add_relu_.Tensor")
        .source("Ascend/op-plugin test/test_base_ops/test_add_relu.py")
        .in_float32(),
});

}  // namespace foothill::rules
