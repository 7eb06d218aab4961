#pragma once

#include <memory>
#include <utility>

namespace foothill::runtime {

/// An object that is never destroyed. Tensors, and threads that hold them, outlive the static
/// destructors, so everything that their release touches must too.
template <typename T, typename... Args>
T& immortal(Args&&... args) {
  return *std::make_unique<T>(std::forward<Args>(args)...).release();
}

}  // namespace foothill::runtime
