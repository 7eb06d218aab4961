#include "ops/unsupported.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <array>
#include <string_view>

#include "ops/register.h"

namespace foothill::ops {
namespace {

using Key = c10::DispatchKey;

struct Layout {
  std::string_view name;
  Key functionality;
  Key on_device;
};

constexpr auto kLayouts = std::to_array<Layout>({
    {"Sparse", Key::Sparse, Key::SparsePrivateUse1},
    {"Sparse", Key::SparseCsr, Key::SparseCsrPrivateUse1},
    {"Nested", Key::NestedTensor, Key::NestedTensorPrivateUse1},
    {"Quantized", Key::Quantized, Key::QuantizedPrivateUse1},
    {"MKL-DNN", Key::MkldnnCPU, Key::Undefined},
});

constexpr c10::DispatchKeySet kRefused = [] {
  c10::DispatchKeySet keys;
  for (const Layout& layout : kLayouts) {
    keys = keys | c10::DispatchKeySet(layout.functionality);
  }
  return keys;
}();

void refuse(const c10::OperatorHandle& /*op*/, c10::DispatchKeySet keys,
            torch::jit::Stack* /*stack*/) {
  refuse_unless_dense(keys);
}

void refuse_nested(const c10::OperatorHandle& /*op*/, torch::jit::Stack* /*stack*/) {
  refuse_unless_dense(c10::DispatchKeySet(Key::NestedTensor));
}

}  // namespace

void refuse_unless_dense(c10::DispatchKeySet keys) {
  if ((keys.raw_repr() & kRefused.raw_repr()) == 0) {
    return;
  }
  for (const Layout& layout : kLayouts) {
    TORCH_CHECK_NOT_IMPLEMENTED(!keys.has(layout.functionality), "foothill: ", layout.name,
                                " tensors are not supported on npu. Use a dense tensor, or keep "
                                "this one on the CPU.");
  }
}

void register_unsupported_layouts(torch::Library& library) {
  // The two named ops are composites, which would win over a fallback and build such a tensor.
  library.impl("_nested_tensor_from_tensor_list",
               torch::CppFunction::makeFromBoxedFunction<&refuse_nested>());
  for (const Layout& layout : kLayouts) {
    if (layout.on_device != Key::Undefined) {
      const auto kernel = [] { return torch::CppFunction::makeFromBoxedFunction<&refuse>(); };
      permanent_library("_", layout.on_device).fallback(kernel());
      permanent_library("aten", layout.on_device).impl("_to_copy", kernel());
    }
  }
}

}  // namespace foothill::ops
