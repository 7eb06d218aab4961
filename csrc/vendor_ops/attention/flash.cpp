#include "vendor_ops/attention/flash.h"

#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu_backward.h>

#include <limits>
#include <optional>

#include "torch_adapter/attention.h"
#include "vendor_ops/framework/checks.h"

namespace foothill::vendor_ops {
namespace {

/// In float32, and with each row in one piece, as the kernel reads it.
at::Tensor flash_operand(const at::Tensor& tensor) {
  const at::Tensor wide = upcast(tensor);
  return wide.stride(-1) == 1 ? wide : wide.contiguous();
}

/// The arguments that the forward and the backward kernel share.
struct FlashOperands {
  explicit FlashOperands(const AttentionParams& params)
      : repeats(torch_adapter::kFlashAttentionTakesGroups ? 1 : params.heads / params.key_heads),
        query(flash_operand(params.query)),
        key(repeated(flash_operand(params.key))),
        value(repeated(flash_operand(params.value))),
        is_causal(params.mode == SparseMode::kCausalFromTopLeft) {
    if (params.mask.defined() && !is_causal) {
      bias = query.new_zeros(params.mask.sizes())
                 .masked_fill_(params.mask, -std::numeric_limits<double>::infinity());
    }
  }

  at::Tensor repeated(const at::Tensor& tensor) const {
    return repeats == 1 ? tensor : tensor.repeat_interleave(repeats, 1);
  }
  at::Tensor summed(const at::Tensor& gradient) const {
    return repeats == 1 ? gradient : gradient.unflatten(1, {-1, repeats}).sum(2);
  }

  /// How often the kernel gets each head of key and value.
  std::int64_t repeats;
  at::Tensor query;
  at::Tensor key;
  at::Tensor value;
  bool is_causal;
  std::optional<at::Tensor> bias;
};

}  // namespace

bool suits_flash_kernel(const Arguments& args, const AttentionParams& params) {
  return params.is_for_sdpa && args.number("keep_prob") == 1 &&
         params.key.size(3) == params.value.size(3) && params.query.numel() > 0 &&
         params.key.numel() > 0 && (!params.mask.defined() || params.mask.dim() % 2 == 0);
}

Tensors attend_by_flash_kernel(const Arguments& args, const AttentionParams& params) {
  const FlashOperands in(params);
  auto [result, log_sums] = at::_scaled_dot_product_flash_attention_for_cpu(
      in.query, in.key, in.value, /*dropout_p=*/0, in.is_causal, in.bias, args.number("scale"));
  const at::Tensor maxima = log_sums.unsqueeze(3).expand({-1, -1, -1, kStatisticRepeats});
  return {std::move(result), maxima, maxima.new_ones(maxima.sizes()), params.query.new_empty({0})};
}

Tensors attend_backward_by_flash_kernel(const Arguments& args, const AttentionParams& params) {
  const FlashOperands in(params);
  auto [of_query, of_key, of_value] = at::_scaled_dot_product_flash_attention_for_cpu_backward(
      flash_operand(args.tensor("dy")), in.query, in.key, in.value,
      flash_operand(args.tensor("attention_in")), args.tensor("softmax_max").select(3, 0),
      /*dropout_p=*/0, in.is_causal, in.bias, args.number("scale_value"));
  return {std::move(of_query), in.summed(of_key), in.summed(of_value), at::Tensor(),
          in.query.new_empty({0})};
}

}  // namespace foothill::vendor_ops
