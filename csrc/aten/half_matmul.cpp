#include "aten/half_matmul.h"

#include <ATen/Context.h>
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/baddbmm.h>
#include <ATen/ops/bmm.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/mm.h>

#include <algorithm>
#include <optional>

namespace foothill::aten {
namespace {

using at::Tensor;

// A tile of an operand has about this many elements. It keeps whole rows of the first operand and
// whole columns of the second, so that each sum is made in one piece, and enough of them for the
// BLAS to reach its speed.
constexpr std::int64_t kTileElements = 1024L * 1024;
constexpr std::int64_t kLeastTileSide = 256;

/// `beta * addend + alpha * (first @ second)`, with tensors of three dimensions.
struct Product {
  Tensor first;
  Tensor second;
  /// May be undefined.
  Tensor addend;
  at::Scalar beta = 0;
  at::Scalar alpha = 1;
};

/// Whether oneDNN multiplies bfloat16 with the CPU's own instructions. Those sum in float32.
bool has_bfloat16_instructions() {
#ifdef __x86_64__
  static const bool answer = [] {
    const auto ask =
        c10::Dispatcher::singleton().findSchema({"mkldnn::_is_mkldnn_bf16_supported", ""});
    torch::jit::Stack result;
    if (ask && __builtin_cpu_supports("avx512bf16") != 0) {
      ask->callBoxed(result);  // ONEDNN_MAX_CPU_ISA may have masked them.
    }
    return !result.empty() && result.back().toBool();
  }();
  return answer && at::globalContext().userEnabledMkldnn();
#else
  return false;
#endif
}

/// Whether the CPU's own kernel is faster, and also rounds only once.
bool suits_the_cpu(const Product& product) {
  // One row times a transposed weight, as in decoding: each result is a vectorised dot product.
  const bool dots = product.first.size(0) == 1 && product.first.size(1) == 1 &&
                    product.first.stride(2) == 1 && product.second.stride(1) == 1;
  return dots || (product.first.scalar_type() == at::kBFloat16 && has_bfloat16_instructions());
}

Tensor multiply_tiles(const Tensor& first, const Tensor& second, const Tensor& addend,
                      const Product& product) {
  // A batch of one goes to mm, for the bits that it gives in float32.
  if (first.size(0) == 1) {
    return addend.defined() ? at::addmm(addend[0].to(at::kFloat), first[0], second[0], product.beta,
                                        product.alpha)
                            : at::mm(first[0], second[0]);
  }
  return addend.defined()
             ? at::baddbmm(addend.to(at::kFloat), first, second, product.beta, product.alpha)
             : at::bmm(first, second);
}

void multiply_in_tiles(const Product& product, const Tensor& result) {
  const std::int64_t rows = result.size(1);
  const std::int64_t columns = result.size(2);
  const std::int64_t depth = product.first.size(2);
  const std::int64_t side = std::clamp<std::int64_t>(kTileElements / depth, kLeastTileSide, 1024);
  const std::int64_t height = std::min(side, rows);
  const std::int64_t width = std::min(side, columns);
  const std::int64_t matrices = std::max<std::int64_t>(
      1, kTileElements / std::max({height * depth, depth * width, height * width}));
  for (std::int64_t batch = 0; batch < result.size(0); batch += matrices) {
    const auto part = [&](const Tensor& whole) { return whole.slice(0, batch, batch + matrices); };
    for (std::int64_t top = 0; top < rows; top += height) {
      const Tensor first = part(product.first).slice(1, top, top + height).to(at::kFloat);
      for (std::int64_t left = 0; left < columns; left += width) {
        const auto tile = [&](const Tensor& whole) {
          return whole.defined()
                     ? part(whole).slice(1, top, top + height).slice(2, left, left + width)
                     : whole;
        };
        const Tensor second = part(product.second).slice(2, left, left + width).to(at::kFloat);
        tile(result).copy_(multiply_tiles(first, second, tile(product.addend), product));
      }
    }
  }
}

/// The shape of `first @ second`, if the op takes those two.
std::optional<at::DimVector> product_shape(std::string_view op, const Tensor& first,
                                           const Tensor& second) {
  const bool batched = op.find("bmm") != std::string_view::npos;
  const bool vector = op.find("mv") != std::string_view::npos;
  if (first.dim() != (batched ? 3 : 2) || second.dim() != (vector ? 1 : first.dim()) ||
      first.size(-1) != second.size(batched ? 1 : 0) ||
      (batched && first.size(0) != second.size(0))) {
    return std::nullopt;
  }
  at::DimVector shape(first.sizes().slice(0, first.dim() - 1));
  if (!vector) {
    shape.push_back(second.size(-1));
  }
  return shape;
}

}  // namespace

bool run_half_matmul(const rules::OpInfo& op, torch::jit::Stack& stack,
                     c10::function_ref<void(torch::jit::Stack&)> on_cpu) {
  const std::size_t count = op.arguments.size();
  const c10::ArrayRef<c10::IValue> arguments = torch::jit::last(stack, count);
  const bool adds = op.record.matmul == rules::Matmul::kAdded;
  const Tensor& first = arguments[adds ? 1 : 0].toTensor();
  const Tensor& second = arguments[adds ? 2 : 1].toTensor();
  const at::ScalarType type = first.scalar_type();
  const bool all_alike = std::ranges::all_of(arguments, [type](const c10::IValue& value) {
    return value.isTensor() ? value.toTensor().scalar_type() == type : !value.isComplexDouble();
  });
  if (!rules::is_half(type) || !all_alike || first.numel() == 0 || second.numel() == 0) {
    return false;
  }
  const std::optional<at::DimVector> shape = product_shape(op.name, first, second);
  const bool in_place = op.arguments[0].may_be_written;
  const Tensor addend = adds ? arguments[0].toTensor() : Tensor();
  if (!shape || (adds && !at::is_expandable_to(addend.sizes(), *shape)) ||
      (in_place && addend.sizes() != at::IntArrayRef(*shape))) {
    return false;
  }

  const auto as_batch = [&](const Tensor& tensor, bool is_column) {
    const Tensor matrix = is_column ? tensor.unsqueeze(-1) : tensor;
    return matrix.dim() == 2 ? matrix.unsqueeze(0) : matrix;
  };
  const bool vector = second.dim() == 1;
  Product product{
      .first = as_batch(first, false), .second = as_batch(second, vector), .addend = {}};
  if (adds) {
    product.addend = as_batch(addend.expand(*shape), vector);
    product.beta = arguments[3].toScalar();
    product.alpha = arguments[4].toScalar();
  }
  const bool has_out = op.arguments.back().is_out;
  Tensor result = has_out ? arguments.back().toTensor() : (in_place ? addend : Tensor());
  // A later tile would read what an earlier one wrote.
  const bool overlaps =
      result.defined() && (result.is_alias_of(first) || result.is_alias_of(second));
  if (overlaps && (at::get_overlap_status(result, first) != at::MemOverlapStatus::No ||
                   at::get_overlap_status(result, second) != at::MemOverlapStatus::No)) {
    return false;
  }
  if (suits_the_cpu(product)) {
    on_cpu(stack);
    return true;
  }
  if (result.defined()) {
    at::native::resize_output(result, *shape);
  } else {
    result = at::empty(*shape, first.options());
  }
  multiply_in_tiles(product, as_batch(result, vector));
  torch::jit::drop(stack, count);
  stack.emplace_back(std::move(result));
  return true;
}

}  // namespace foothill::aten
