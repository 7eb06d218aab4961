#pragma once

// Autograd's nodes, and the pointer that owns them. See Note [PyTorch versions].

#include <memory>
#include <utility>

#include "torch_adapter/version.h"

#if FOOTHILL_TORCH_SINCE(13)
#include <torch/csrc/autograd/node.h>
#else
#include <torch/csrc/autograd/function.h>
#endif

namespace foothill::torch_adapter {

/// A new `torch::autograd::Node`, in the kind of pointer that autograd's edges hold.
template <typename Node, typename... Arguments>
auto make_autograd_node(Arguments&&... arguments) {
#if FOOTHILL_TORCH_SINCE(13)
  return c10::make_intrusive<Node>(std::forward<Arguments>(arguments)...);
#else
  // `deleteNode` frees a long chain of nodes without overflowing the stack.
  return std::shared_ptr<Node>(new Node(std::forward<Arguments>(arguments)...),
                               torch::autograd::deleteNode);
#endif
}

}  // namespace foothill::torch_adapter
