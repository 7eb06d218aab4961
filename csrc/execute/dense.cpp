#include "execute/dense.h"

#include <c10/util/Exception.h>

#include <cstdint>

namespace foothill::execute {
namespace {

std::uint64_t refused_keys() noexcept {
  c10::DispatchKeySet keys;
  for (const UnsupportedLayout& layout : kUnsupportedLayouts) {
    keys = keys | c10::DispatchKeySet(layout.functionality);
  }
  return keys.raw_repr();
}

const std::uint64_t kRefused = refused_keys();

}  // namespace

void refuse_unless_dense(c10::DispatchKeySet keys) {
  if ((keys.raw_repr() & kRefused) == 0) {
    return;
  }
  for (const UnsupportedLayout& layout : kUnsupportedLayouts) {
    TORCH_CHECK_NOT_IMPLEMENTED(!keys.has(layout.functionality), "foothill: ", layout.name,
                                " tensors are not supported on npu. Use a dense tensor, or keep "
                                "this one on the CPU.");
  }
}

}  // namespace foothill::execute
