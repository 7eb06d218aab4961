#pragma once

#include <c10/core/Stream.h>
#include <c10/util/FunctionRef.h>
#include <c10/util/SmallVector.h>

#include <memory>
#include <span>
#include <utility>

#include "check/checker.h"

namespace foothill::runtime {

using Accesses = c10::SmallVector<check::Access, 4>;

/// A task's work, kept to be run later: a node of a graph. It knows device memory by address only,
/// as a card's graph does.
class Node {
 public:
  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  virtual ~Node() = default;

  virtual void run(c10::Stream stream) const = 0;

  /// Whether the bytes that it touches depend on the values of its indices.
  virtual bool is_indexed() const { return false; }
  /// Adds the accesses that its indices select now. Call it just before `run`.
  virtual void add_indexed_accesses(Accesses& /*accesses*/) const {}
};

using NodePtr = std::unique_ptr<Node>;

/// A node that calls `function(stream)`.
template <typename Function>
NodePtr make_node(Function function) {
  struct FunctionNode final : Node {
    explicit FunctionNode(Function function) : function(std::move(function)) {}
    void run(c10::Stream stream) const override { function(stream); }

    Function function;
  };
  return std::make_unique<FunctionNode>(std::move(function));
}

/// One piece of device work. `run` and `record` add the accesses that could not be known before,
/// such as those to its results.
struct Task {
  /// Must live for ever.
  const char* name;
  std::span<const check::Access> accesses;
  c10::function_ref<void(Accesses& revealed)> run;
  /// Called instead of `run` if the work is for later: see `is_deferred`. It allocates the results,
  /// and computes nothing.
  c10::function_ref<NodePtr(Accesses& revealed)> record;
  /// Whether `run` only starts a job, which keeps its own order among the stream's other jobs. See
  /// Note [Work in flight].
  bool starts_job = false;
  /// Where it was called, if the caller has looked that up already.
  check::Site site = check::Site::kUnknown;
};

}  // namespace foothill::runtime
