#include "rules/indexing.h"

#include <ATen/ops/arange.h>

namespace foothill::rules {
namespace {

std::int64_t indexed_dim(c10::ArrayRef<c10::IValue> arguments) {
  return c10::maybe_wrap_dim(arguments[1].toInt(), arguments[0].toTensor().dim());
}

}  // namespace

Selection along_dim(c10::ArrayRef<c10::IValue> arguments) {
  Selection selection;
  selection.add(indexed_dim(arguments), arguments[2].toTensor());
  return selection;
}

Selection per_element(c10::ArrayRef<c10::IValue> arguments) {
  const std::int64_t along = indexed_dim(arguments);
  const at::Tensor& index = arguments[2].toTensor();
  Selection selection;
  for (std::int64_t dim = 0; dim < std::max<std::int64_t>(index.dim(), 1); ++dim) {
    if (dim == along) {
      selection.add(dim, index);
    } else {
      at::DimVector shape(index.dim(), 1);
      const std::int64_t size = index.size(dim);
      shape[dim] = size;
      selection.add(dim, at::arange(size, at::kLong).view(shape));
    }
  }
  return selection;
}

Selection advanced_index(c10::ArrayRef<c10::IValue> arguments) {
  Selection selection;
  std::int64_t dim = 0;
  for (const c10::IValue& item : arguments[1].toListRef()) {
    if (!item.isTensor() || !item.toTensor().defined()) {
      ++dim;
    } else if (!is_mask(item.toTensor())) {
      selection.add(dim++, item.toTensor());
    } else {
      for (at::Tensor& coordinates : item.toTensor().nonzero().unbind(1)) {
        selection.add(dim++, std::move(coordinates));
      }
    }
  }
  return selection;
}

Selection flat_index(c10::ArrayRef<c10::IValue> arguments) {
  const at::Tensor& self = arguments[0].toTensor();
  at::Tensor rest = arguments[1].toTensor();
  Selection selection;
  for (std::int64_t dim = self.dim() - 1; dim >= 0; --dim) {
    selection.add(dim, rest.remainder(self.size(dim)));
    rest = rest.div(self.size(dim), "floor");
  }
  return selection;
}

}  // namespace foothill::rules
