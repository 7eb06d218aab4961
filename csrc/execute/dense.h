#pragma once

#include <c10/core/DispatchKeySet.h>

#include <array>
#include <string_view>

namespace foothill::execute {

/// A kind of tensor that the device does not support.
struct UnsupportedLayout {
  std::string_view name;
  c10::DispatchKey functionality;
  /// The key that such a tensor would have on the device, if there is one.
  c10::DispatchKey on_device;
};

inline constexpr auto kUnsupportedLayouts = [] {
  using Key = c10::DispatchKey;
  return std::to_array<UnsupportedLayout>({
      {"Sparse", Key::Sparse, Key::Undefined},  // aten/sparse.cpp has the ops that take one.
      {"Sparse", Key::SparseCsr, Key::SparseCsrPrivateUse1},
      {"Nested", Key::NestedTensor, Key::NestedTensorPrivateUse1},
      {"Quantized", Key::Quantized, Key::QuantizedPrivateUse1},
      {"MKL-DNN", Key::MkldnnCPU, Key::Undefined},
  });
}();

/// The slow path of `refuse_unless_dense`.
void refuse_layout(c10::DispatchKeySet keys);

/// Throws NotImplementedError for the keys of such a tensor. Every argument of every op comes here.
inline void refuse_unless_dense(c10::DispatchKeySet keys) {
  constexpr c10::DispatchKeySet kRefused = [] {
    c10::DispatchKeySet all;
    for (const UnsupportedLayout& layout : kUnsupportedLayouts) {
      all = all | c10::DispatchKeySet(layout.functionality);
    }
    return all;
  }();
  if ((keys & kRefused).raw_repr() != 0) [[unlikely]] {
    refuse_layout(keys);
  }
}

}  // namespace foothill::execute
