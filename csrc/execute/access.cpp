#include "execute/access.h"

#include <bit>

namespace foothill::execute {

check::Footprint footprint(const at::TensorBase& tensor) {
  const auto data = std::bit_cast<check::Address>(tensor.const_data_ptr());
  const auto itemsize = static_cast<std::int64_t>(tensor.itemsize());
  if (tensor.is_non_overlapping_and_dense()) {
    return check::Footprint({.begin = data, .end = data + (tensor.numel() * itemsize)});
  }
  return check::Footprint::of_tensor(data, itemsize, tensor.sizes(), tensor.strides());
}

void add_access(runtime::Accesses& accesses, const at::TensorBase& tensor, bool write,
                check::Coverage coverage) {
  if (runtime::wants_accesses() && tensor.numel() > 0) {
    accesses.push_back({.bytes = footprint(tensor),
                        .write = write,
                        .coverage = coverage,
                        .block = tensor.storage().data()});
  }
}

}  // namespace foothill::execute
