#pragma once

// The Python object of a tensor or a storage. See Note [PyTorch versions].

#include <c10/core/impl/PyObjectSlot.h>

#include "torch_adapter/version.h"

namespace foothill::torch_adapter {

inline bool has_python_object(const c10::impl::PyObjectSlot& slot) {
#if FOOTHILL_TORCH_SINCE(10)
  return slot.load_pyobj() != nullptr;
#else
  return slot._unchecked_untagged_pyobj() != nullptr;
#endif
}

}  // namespace foothill::torch_adapter
