#include "execute/dense.h"

#include <c10/util/Exception.h>

namespace foothill::execute {

void refuse_layout(c10::DispatchKeySet keys) {
  for (const UnsupportedLayout& layout : kUnsupportedLayouts) {
    TORCH_CHECK_NOT_IMPLEMENTED(!keys.has(layout.functionality), "foothill: ", layout.name,
                                " tensors are not supported on npu. Use a dense tensor, or keep "
                                "this one on the CPU.");
  }
}

}  // namespace foothill::execute
