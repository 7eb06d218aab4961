// Source: hicann/ops-nn, quant/dynamic_mx_quant and quant/grouped_dynamic_mx_quant.

#include "vendor_ops/quant/mx.h"

#include <ATen/ceil_div.h>
#include <ATen/ops/constant_pad_nd.h>

#include <cmath>

#include "vendor_ops/framework/checks.h"

namespace foothill::vendor_ops {
namespace {

constexpr int kScaleBias = 127;
constexpr int kScaleNaN = 255;

/// Pads an axis with zeros, and splits it into the blocks and their elements.
at::Tensor in_blocks(const at::Tensor& tensor, std::int64_t axis, std::int64_t block) {
  const std::int64_t count = at::ceil_div(tensor.size(axis), block);
  std::vector<std::int64_t> padding(2 * (tensor.dim() - axis));
  padding.back() = (count * block) - tensor.size(axis);
  return at::constant_pad_nd(tensor, padding).unflatten(axis, {count, block});
}

}  // namespace

at::Tensor largest_in_blocks(const at::Tensor& values, std::int64_t axis, std::int64_t block) {
  return in_blocks(values.abs(), axis, block).amax(axis + 1);
}

at::Tensor in_pairs(const at::Tensor& scales, std::int64_t axis) {
  return in_blocks(scales, axis, 2).movedim(axis + 1, -1);
}

MxFormat::MxFormat(const Arguments& args, std::string_view dtype_name)
    : target(QuantTarget::named(args, dtype_name)), ceiling(target.highest) {
  const auto given = [&](std::initializer_list<std::string_view> spellings, double otherwise) {
    for (const std::string_view name : spellings) {
      if (args.find(name) != nullptr && !args[name].isNone()) {
        return args.number(name);
      }
    }
    return otherwise;
  };
  block = static_cast<std::int64_t>(given({"block_size", "blocksize"}, rules::kMxBlock));
  require(args, block > 0, "the size of a block should be positive");
  algorithm = static_cast<std::int64_t>(given({"scale_alg"}, 0));
  if (const double most = given({"dst_type_max", "max_dtype_value"}, 0);
      algorithm == 2 && most != 0) {
    ceiling = most;
  }
}

void MxFormat::validate(const Arguments& args) const {
  require(args, target.is_float4() || c10::isFloat8Type(target.dtype),
          "the dtype to quantize to should be float8_e4m3fn, float8_e5m2, or a float of 4 bits");
  require(args, 0 <= algorithm && algorithm <= 2, "scale_alg should be 0, 1 or 2");
  target.validate_rounding(args);
  limit(args, block % rules::kMxBlock == 0, "the size of a block should be a multiple of 32");
  limit(args, algorithm != 1 || !target.is_float4(), "scale_alg=1 is only for float8");
  limit(args, algorithm != 2 || target.small == &kFloat4E2M1, "scale_alg=2 is only for e2m1");
}

Shapes MxFormat::shapes(const Arguments& args, c10::SymIntArrayRef sizes, std::int64_t axis,
                        const at::Tensor& groups) const {
  require(args, !sizes.empty(), "the input should have a dimension");
  Shape scales(sizes, at::kByte);
  c10::SymInt& size = scales.sizes[c10::maybe_wrap_dim(axis, std::ssize(sizes))];
  size = groups.defined() ? (size / (2 * block)) + groups.sym_numel()
                          : (size + (2 * block) - 1) / (2 * block);
  scales.sizes.emplace_back(2);
  return {target.shape(args, sizes), scales};
}

at::Tensor MxFormat::scales_for(const at::Tensor& largest) const {
  // frexp gives a mantissa from 0.5 up to 1.
  const auto [mantissa, exponent] = (algorithm == 0 ? largest : largest.div(ceiling)).frexp();
  const at::Tensor power = algorithm == 0 ? exponent.sub(1 + std::ilogb(target.highest))
                                          : exponent.sub(mantissa.eq(0.5).to(at::kInt));
  return power.add(kScaleBias)
      .clamp_(0, kScaleNaN - 1)
      .masked_fill_(largest.eq(0), 0)
      .masked_fill_(largest.isfinite().logical_not_(), kScaleNaN)
      .to(at::kByte);
}

at::Tensor MxFormat::round(const at::Tensor& values, const at::Tensor& scales) const {
  return target.round(values.to(at::kFloat).div(scales.view(at::kFloat8_e8m0fnu).to(at::kFloat)));
}

Tensors MxFormat::quantize(const at::Tensor& values, std::int64_t axis,
                           const at::Tensor& ends) const {
  axis = c10::maybe_wrap_dim(axis, values.dim());
  const at::Tensor x = values.to(at::kFloat);
  const std::int64_t length = x.size(axis);
  if (!ends.defined()) {
    const at::Tensor scales = scales_for(largest_in_blocks(x, axis, block));
    return {round(x, scales.repeat_interleave(block, axis).narrow(axis, 0, length)),
            in_pairs(scales, axis)};
  }
  std::vector<std::int64_t> sizes = x.sizes().vec();
  sizes[axis] = (length / (2 * block)) + ends.numel();
  sizes.push_back(2);
  Tensors results = {target.round(x.new_zeros(x.sizes())), x.new_zeros(sizes, at::kByte)};
  std::int64_t first = 0;
  std::int64_t group = 0;
  for (const std::int64_t end : to_integers(ends)) {
    TORCH_CHECK(first <= end && end <= length, "group_index should rise to at most ", length);
    const Tensors part = quantize(x.slice(axis, first, end), axis);
    results[0].slice(axis, first, end).copy_(part[0]);
    results[1].narrow(axis, (first / (2 * block)) + group++, part[1].size(axis)).copy_(part[1]);
    first = end;
  }
  return results;
}

}  // namespace foothill::vendor_ops
