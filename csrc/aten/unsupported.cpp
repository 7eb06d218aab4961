// Refuses compressed sparse, nested and quantised tensors on the device.

#include <ATen/core/dispatch/Dispatcher.h>

#include "aten/register.h"
#include "execute/dense.h"

namespace foothill::aten {
namespace {

using Key = c10::DispatchKey;

void refuse(const c10::OperatorHandle& /*op*/, c10::DispatchKeySet keys,
            torch::jit::Stack* /*stack*/) {
  execute::refuse_unless_dense(keys);
}

void refuse_nested(const c10::OperatorHandle& /*op*/, torch::jit::Stack* /*stack*/) {
  execute::refuse_unless_dense(c10::DispatchKeySet(Key::NestedTensor));
}

}  // namespace

void register_unsupported_layouts(torch::Library& library) {
  // The two named ops are composites, which would win over a fallback and build such a tensor.
  library.impl("_nested_tensor_from_tensor_list",
               torch::CppFunction::makeFromBoxedFunction<&refuse_nested>());
  for (const execute::UnsupportedLayout& layout : execute::kUnsupportedLayouts) {
    if (layout.on_device != Key::Undefined) {
      const auto kernel = [] { return torch::CppFunction::makeFromBoxedFunction<&refuse>(); };
      permanent_library("_", layout.on_device).fallback(kernel());
      permanent_library("aten", layout.on_device).impl("_to_copy", kernel());
    }
  }
}

}  // namespace foothill::aten
