#pragma once

#include <array>

#include "rules/record.h"

namespace foothill::rules {

/// Activation functions and their gradients.
inline constexpr auto kActivationOps = std::to_array<OpRecord>({
    Op("_softmax _softmax.out").in_float32_if(is_not_half_to_float).computed_by(softmax_to_float),
    Op("_softmax_backward_data _softmax_backward_data.out")
        .also_takes("input_dtype", kF16, c10::kFloat)
        .computed_by(softmax_backward_to_half),
    Op("_log_softmax _log_softmax.out")
        .in_float32_if(is_not_half_to_float)
        .computed_by(softmax_to_float),
    Op("_log_softmax_backward_data _log_softmax_backward_data.out")
        .also_takes("input_dtype", kF16, c10::kFloat)
        .computed_by(softmax_backward_to_half),
    Op("gelu gelu.out gelu_").adjusted(use_tanh),
    Op("sigmoid_backward sigmoid_backward.grad_input").in_float32(),
    Op("glu_backward glu_backward.grad_input").in_float32(),
    Op("hardsigmoid hardsigmoid.out hardsigmoid_")
        .also_takes("self", kI32, c10::kFloat)
        .results_like("self"),
    Op("rrelu_with_noise rrelu_with_noise.out rrelu_with_noise_")
        .writes_if("noise", "training")
        .in_float32(),
    Op("logit logit.out logit_ logit_backward logit_backward.grad_input").in_float32(),
    Op("_add_relu.Scalar _add_relu.Tensor _add_relu.out _add_relu_.Scalar _add_relu_.Tensor")
        .source("Ascend/op-plugin test/test_base_ops/test_add_relu.py")
        .in_float32(),
    Op("relu silu sigmoid leaky_relu hardtanh")
        .source("Ascend/op-plugin op_plugin/ops/aclops")
        .keeps_format(),
});

}  // namespace foothill::rules
