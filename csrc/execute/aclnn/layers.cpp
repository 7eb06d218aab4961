// Products, norms and reductions. The fused ops have checked their arguments before they come here.

#include <ATen/ExpandUtils.h>

#include <algorithm>
#include <numeric>

#include "execute/aclnn/adapters.h"
#include "execute/aclnn/launch.h"
#include "rules/settings.h"
#include "runtime/base/context.h"

namespace foothill::execute::aclnn {
namespace {

std::int8_t cube_math_type() {
  return static_cast<std::int8_t>(rules::settings::cube_math(*runtime::current_chip().family));
}

/// Whether each tensor that is there has the type, and the call's destination has too.
bool all_are(at::ScalarType type, const Launch& call, std::initializer_list<at::Tensor> tensors) {
  const auto has_type = [type](const at::Tensor& tensor) {
    return !tensor.defined() || tensor.scalar_type() == type;
  };
  return has_type(call.destination()) && std::ranges::all_of(tensors, has_type);
}

/// The shape of a product of two vectors, matrices or batches, if there is one that sums something.
std::optional<at::DimVector> product_shape(const at::Tensor& left, const at::Tensor& right,
                                           int rank) {
  if (left.dim() != rank || right.dim() != rank || left.size(-1) == 0 ||
      left.size(-1) != right.size(rank == 3 ? 1 : 0) ||
      (rank == 3 && left.size(0) != right.size(0))) {
    return std::nullopt;
  }
  at::DimVector shape(left.sizes().slice(0, rank - 1));
  if (rank > 1) {
    shape.push_back(right.size(-1));
  }
  return shape;
}

/// The shape of a norm's statistics: one value for each run of the last `count` dimensions.
at::DimVector statistics_shape(const at::Tensor& input, std::size_t count) {
  at::DimVector shape(input.sizes());
  std::fill(shape.end() - count, shape.end(), 1);
  return shape;
}

bool is_dimension(std::int64_t dim, const at::Tensor& tensor) {
  return dim >= -tensor.dim() && dim < tensor.dim();
}

/// The dimensions to reduce, counted from the front and in order. Empty if they make no sense.
at::DimVector reduced_dimensions(const c10::IValue& given, const at::Tensor& tensor) {
  at::DimVector dims = given.isNone() ? at::DimVector() : given.toDimVector();
  if (dims.empty()) {
    dims.resize(tensor.dim());
    std::iota(dims.begin(), dims.end(), 0);
  }
  for (std::int64_t& dim : dims) {
    if (!is_dimension(dim, tensor)) {
      return {};
    }
    dim += dim < 0 ? tensor.dim() : 0;
  }
  std::ranges::sort(dims);
  return std::ranges::adjacent_find(dims) == dims.end() ? dims : at::DimVector();
}

}  // namespace

template <int Rank>
bool product(Launch& call) {
  const at::Tensor left = call.tensor(0);
  const at::Tensor right = call.tensor(1);
  const auto shape = product_shape(left, right, Rank);
  return shape && all_are(left.scalar_type(), call, {right}) &&
         call.launch(left, right, call.result(*shape, left.scalar_type()), cube_math_type());
}

template bool product<1>(Launch&);
template bool product<2>(Launch&);
template bool product<3>(Launch&);

/// `mv` is an `addmv_` that adds nothing.
bool matrix_times_vector(Launch& call) {
  const at::Tensor& out = call.add_result(call.destination());
  const at::Tensor matrix = call.tensor(1);
  const at::Tensor vector = call.tensor(2);
  return call[3].toScalar().equal(0) && call[4].toScalar().equal(1) && out.dim() == 1 &&
         vector.dim() == 1 && vector.numel() > 0 &&
         matrix.sizes().equals({out.size(0), vector.size(0)}) &&
         all_are(out.scalar_type(), call, {matrix, vector}) &&
         call.launch(matrix, vector, out, cube_math_type());
}

bool add_product(Launch& call) {
  const at::Tensor self = call.tensor(0);
  const at::Tensor left = call.tensor(1);
  const at::Tensor right = call.tensor(2);
  const at::Scalar beta = call[3].toScalar();
  const at::Scalar alpha = call[4].toScalar();
  const auto shape = product_shape(left, right, 2);
  // PyTorch ignores a NaN that a beta of 0 would scale, and the kernel does not.
  return shape && at::is_expandable_to(self.sizes(), *shape) && !beta.isComplex() &&
         !alpha.isComplex() && beta.toDouble() != 0 &&
         all_are(self.scalar_type(), call, {left, right}) &&
         call.launch(self, left, right, beta, alpha, call.result(*shape, self.scalar_type()),
                     cube_math_type());
}

bool softmax(Launch& call) {
  const at::Tensor self = call.tensor(0);
  const std::int64_t dim = call[1].toInt();
  const bool widens = call[2].toBool();
  return !widens && is_dimension(dim, self) && all_are(self.scalar_type(), call, {}) &&
         call.launch(self, dim, call.result(self.sizes(), self.scalar_type()));
}

bool layer_norm(Launch& call) {
  const at::Tensor input = call.tensor(0);
  const at::DimVector shape = call[1].toDimVector();
  const at::Tensor weight = call.tensor(2);
  const at::Tensor bias = call.tensor(3);
  const auto has_shape = [&](const at::Tensor& tensor) {
    return !tensor.defined() || tensor.sizes().equals(shape);
  };
  const auto count = static_cast<std::int64_t>(shape.size());
  const bool is_mixed = !all_are(input.scalar_type(), call, {weight, bias});
  if (count == 0 || count > input.dim() || input.numel() == 0 ||
      !input.sizes().slice(input.dim() - count).equals(shape) || !has_shape(weight) ||
      !has_shape(bias) || (is_mixed && !all_are(at::kFloat, call, {weight, bias}))) {
    return false;
  }
  const at::Tensor out = call.result(input.sizes(), input.scalar_type());
  const at::Tensor mean = input.new_empty(statistics_shape(input, count), at::kFloat);
  const at::Tensor rstd = mean.new_empty(mean.sizes());
  call.launch(input, at::IntArrayRef(shape), weight, bias, call[4].toDouble(), out, mean, rstd);
  // Backward is the CPU's kernel, which wants them in the type that its own forward gives.
  call.add_result(is_mixed ? mean : mean.to(input.scalar_type()));
  call.add_result(is_mixed ? rstd : rstd.to(input.scalar_type()));
  return true;
}

bool rms_norm(Launch& call) {
  const at::Tensor x = call.tensor(0);
  const at::Tensor gamma = call.tensor(1);
  if (x.numel() == 0) {
    return false;
  }
  const at::Tensor y = call.result(x.sizes(), x.scalar_type());
  const at::Tensor rstd = call.result(statistics_shape(x, gamma.dim()), at::kFloat);
  return call.launch(x, gamma, call[2].toDouble(), y, rstd);
}

bool add_rms_norm(Launch& call) {
  const at::Tensor x = call.tensor(0);
  const at::Tensor gamma = call.tensor(2);
  if (x.numel() == 0) {
    return false;
  }
  const at::Tensor y = call.result(x.sizes(), x.scalar_type());
  const at::Tensor rstd = call.result(statistics_shape(x, gamma.dim()), at::kFloat);
  const at::Tensor sum = call.result(x.sizes(), x.scalar_type());
  return call.launch(x, call.tensor(1), gamma, call[3].toDouble(), y, rstd, sum);
}

/// `embedding` is an `index_select` of a matrix's rows.
bool pick_rows(Launch& call) {
  const at::Tensor rows = call.tensor(0);
  const at::Tensor index = call.tensor(2);
  return rows.dim() == 2 && rows.numel() > 0 && call[1].toInt() == 0 && index.dim() == 1 &&
         (index.scalar_type() == at::kLong || index.scalar_type() == at::kInt) &&
         call.launch(rows, index, call.result({index.size(0), rows.size(1)}, rows.scalar_type()));
}

bool reduce(Launch& call) {
  const at::Tensor given = call.tensor(0);
  const at::Tensor self = given.dim() == 0 ? given.unsqueeze(0) : given;
  const at::DimVector dims = reduced_dimensions(call[1], self);
  const bool keeps = call[2].toBool() && given.dim() > 0;
  const bool is_whole = c10::isIntegralType(self.scalar_type(), /*includeBool=*/true);
  const at::ScalarType type =
      call[3].toOptional<at::ScalarType>().value_or(is_whole ? at::kLong : self.scalar_type());
  if (dims.empty() || self.numel() == 0 || !call.takes(type) || !all_are(type, call, {})) {
    return false;
  }
  at::DimVector shape;
  for (std::int64_t dim = 0; dim < self.dim(); ++dim) {
    if (!std::ranges::binary_search(dims, dim)) {
      shape.push_back(self.size(dim));
    } else if (keeps) {
      shape.push_back(1);
    }
  }
  return call.launch(self, at::IntArrayRef(dims), keeps, type, call.result(shape, type));
}

}  // namespace foothill::execute::aclnn
