// Sources: Ascend/op-plugin, the manual's pages for npu_quant_matmul, npu_grouped_matmul and
// npu_weight_quant_batchmatmul. For int8 times int4: hicann/ops-transformer, gmm/grouped_matmul.

#include "vendor_ops/matmul/product.h"

#include <ATen/ceil_div.h>

#include <algorithm>
#include <utility>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/quant/quantization.h"

namespace foothill::vendor_ops {
namespace {

constexpr std::int64_t kNibblesInInt32 = 8;
constexpr std::int64_t kScaleBits = 0xFFFFE000;
constexpr std::int64_t kOffsetShift = 37;
constexpr std::int64_t kOffsetBits = 0x1FF;

bool is_int4(const at::Tensor& operand) {
  return operand.scalar_type() == at::kInt;
}

/// Whether a weight of int4 is the transpose of a packed matrix, and so packed along its rows.
bool packs_rows(const at::Tensor& weight) {
  return is_int4(weight) && weight.sym_stride(-2) == 1 &&
         weight.sym_stride(-1) == weight.sym_size(-2) &&
         (weight.sym_size(-1) != 1 || weight.sym_size(-2) != 1);
}

at::Tensor unpacked_weight(const at::Tensor& weight) {
  if (!is_int4(weight)) {
    return weight;
  }
  return packs_rows(weight) ? unpack_int4(weight.mT()).mT() : unpack_int4(weight);
}

/// `x @ weight` for int8, exactly. float32 holds every sum of 1,024 such products, and is much
/// faster than the CPU's integer kernel.
at::Tensor integer_product(const at::Tensor& x, const at::Tensor& weight) {
  constexpr std::int64_t kExactDepth = 1024;
  const auto part = [&](std::int64_t first) {
    const std::int64_t end = first + kExactDepth;
    return x.slice(-1, first, end)
        .to(at::kFloat)
        .matmul(weight.slice(-2, first, end).to(at::kFloat))
        .to(at::kInt);
  };
  const at::Tensor total = part(0);
  for (std::int64_t first = kExactDepth; first < x.size(-1); first += kExactDepth) {
    total.add_(part(first));
  }
  return total;
}

/// A scale or an offset, in a shape that broadcasts to the weight.
at::Tensor spread_over_weight(const Arguments& args, const at::Tensor& factor,
                              const at::Tensor& weight, std::int64_t group_size) {
  const std::int64_t rows = weight.size(-2);
  const std::int64_t columns = weight.size(-1);
  if (factor.numel() == 1 || factor.numel() == columns) {
    return factor.flatten();
  }
  const std::int64_t groups = columns > 0 ? factor.numel() / columns : 0;
  const std::int64_t size = group_size > 0 || groups == 0 ? group_size : rows / groups;
  require(args, size > 0 && factor.size(-1) == columns && groups == at::ceil_div(rows, size),
          "a scale or offset of shape ", factor.sizes(), " does not fit a weight of ", rows,
          " rows and ", columns, " columns");
  return factor.reshape({groups, columns}).repeat_interleave(size, 0).narrow(0, 0, rows);
}

}  // namespace

bool Product::has_matching_depth() const {
  return x.size(-1) * (is_int4(x) ? kNibblesInInt32 : 1) ==
         weight.size(-2) * (packs_rows(weight) ? kNibblesInInt32 : 1);
}

at::Tensor Product::compute(const Arguments& args, at::ScalarType result_dtype) const {
  const at::ScalarType wide = compute_dtype(x);
  if (x.numel() == 0 && x.size(-1) > 0 && weight.dim() == 2) {
    // Most experts get no token in a step of decoding, so do not convert their weights.
    std::vector<std::int64_t> shape = x.sizes().vec();
    shape.back() = unpacked_columns(weight).expect_int();
    return x.new_empty(shape, wide);
  }
  const at::Tensor left = is_int4(x) ? unpack_int4(x) : x;
  const at::Tensor right = unpacked_weight(weight);
  const auto spread = [&](const at::Tensor& factor) {
    return spread_over_weight(args, factor, right, group_size);
  };
  const at::Tensor factor = scale.defined() ? spread(unpacked_scale(scale)) : scale;
  const bool is_mixed = x.scalar_type() == at::kChar && is_int4(weight);
  at::Tensor late_bias = bias;
  at::Tensor result;
  if (x.is_floating_point() || is_mixed || (factor.defined() && factor.dim() > 1)) {
    const at::Tensor real = right.to(wide);
    if (weight_offset.defined()) {
      real.add_(spread(weight_offset));
    }
    if (factor.defined()) {
      real.mul_(factor);
    }
    // The card splits int8 into two int4, one of which it lowers by 8. The bias makes up for that.
    result = (is_mixed ? left.to(wide).sub_(8) : left.to(wide)).matmul(real);
    if (is_mixed && bias.defined()) {
      result.add_(std::exchange(late_bias, {}));
    }
  } else {
    result = integer_product(left, right);
    if (bias.defined() && !bias.is_floating_point()) {
      result.add_(std::exchange(late_bias, {}));
    }
    if (result_dtype == at::kInt) {
      return result;
    }
    result = result.to(wide).mul_(factor);
  }
  if (token_scale.defined()) {
    const bool is_shared = token_scale.numel() == x.size(-2);  // By the matrices of a batch.
    result.mul_(
        (is_shared ? token_scale.flatten() : token_scale.reshape(x.sizes().slice(0, x.dim() - 1)))
            .unsqueeze(-1));
  }
  return late_bias.defined() ? result.add_(late_bias) : result;
}

c10::SymInt unpacked_columns(const at::Tensor& weight) {
  return weight.sym_size(-1) * (is_int4(weight) && !packs_rows(weight) ? kNibblesInInt32 : 1);
}

at::Tensor rounded_to(const at::Tensor& values, at::ScalarType dtype) {
  return dtype == at::kChar ? kInt8Target.round(values) : values;
}

void require_chip_for_small_floats(const Arguments& args) {
  limit(args, runs_on(only_950()), "only the Ascend 950 multiplies floats of 8 or 4 bits");
}

void refuse_small_floats(const Arguments& args, const Tensors& operands,
                         std::initializer_list<std::string_view> dtype_arguments) {
  const auto is_small = [](const at::Tensor& operand) {
    return operand.element_size() == 1 && operand.scalar_type() != at::kChar;
  };
  const auto is_given = [&](std::string_view name) {
    return args.find(name) != nullptr && !args[name].isNone();
  };
  const bool has_small_operand = std::ranges::any_of(operands, is_small);
  if (has_small_operand) {
    require_chip_for_small_floats(args);
  }
  not_implemented_if(args, has_small_operand || std::ranges::any_of(dtype_arguments, is_given),
                     "floats of 8 or 4 bits beside another type of operand");
}

at::Tensor pack_scale(const at::Tensor& scale, const at::Tensor& offset, bool rounds) {
  constexpr std::int64_t kMarker = 1ULL << 46U;
  constexpr std::int64_t kDroppedBits = 13;
  at::Tensor bits = scale.to(at::kFloat).view(at::kInt).to(at::kLong);
  if (rounds) {  // Half to even.
    constexpr std::int64_t kBelowHalf = 0xfff;
    bits.add_(bits.bitwise_right_shift(kDroppedBits).bitwise_and_(1).add_(kBelowHalf));
  }
  bits.bitwise_and_(kScaleBits).bitwise_or_(kMarker);
  if (offset.defined()) {
    const at::Tensor steps = offset.round().clamp_(-256, 255).to(at::kLong);
    bits = bits.bitwise_or(steps.bitwise_and_(kOffsetBits).bitwise_left_shift_(kOffsetShift));
  }
  return bits;
}

at::Tensor unpacked_scale(const at::Tensor& scale) {
  if (scale.is_floating_point()) {
    return scale;
  }
  return scale.view(at::kLong).bitwise_and(kScaleBits).to(at::kInt).view(at::kFloat);
}

at::Tensor unpacked_offset(const at::Tensor& scale) {
  if (scale.is_floating_point()) {
    return {};
  }
  const at::Tensor bits =
      scale.view(at::kLong).bitwise_right_shift(kOffsetShift).bitwise_and_(kOffsetBits);
  return bits.bitwise_xor_(256).sub_(256);  // Extends the sign.
}

}  // namespace foothill::vendor_ops
