#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>
#include <c10/util/SmallVector.h>

#include <cstdint>
#include <utility>

/// Which elements of a tensor an op selects by index.
namespace foothill::rules {

/// Index tensors, which broadcast together, each for one dimension. Each position in their common
/// shape selects those coordinates, with all of the dimensions that have no index.
struct Selection {
  c10::SmallVector<std::int64_t, 4> dims;
  c10::SmallVector<at::Tensor, 4> indices;

  void add(std::int64_t dim, at::Tensor index) {
    dims.push_back(dim);
    indices.push_back(std::move(index));
  }
};

/// Gets the call's arguments, with CPU tensors whose values it may read.
using Selector = Selection (*)(c10::ArrayRef<c10::IValue> arguments);

/// For (self, dim, index), as in `index_select`.
Selection along_dim(c10::ArrayRef<c10::IValue> arguments);
/// For (self, dim, index), as in `gather`: the index gives one coordinate, and its own position
/// gives the others.
Selection per_element(c10::ArrayRef<c10::IValue> arguments);
/// For (self, indices), as in `self[i, :, mask]`.
Selection advanced_index(c10::ArrayRef<c10::IValue> arguments);
/// For (self, index), as in `take`: the index counts elements in row-major order.
Selection flat_index(c10::ArrayRef<c10::IValue> arguments);

/// Whether an index tensor selects by truth, and not by position.
inline bool is_mask(const at::TensorBase& index) {
  return index.scalar_type() == at::kBool || index.scalar_type() == at::kByte;
}

}  // namespace foothill::rules
