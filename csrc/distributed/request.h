#pragma once

#include <ATen/core/Tensor.h>

#include <string>
#include <vector>

#include "distributed/schedule.h"
#include "runtime/base/context.h"
#include "runtime/streams/task.h"

namespace foothill::distributed {

/// What HCCL asks of a tensor's strides, which depends on the call and the argument.
enum class Strides : std::uint8_t { kContiguous, kDense, kAny };

/// One call while it is being planned: its tensors are checked, and turned into spans.
class Request {
 public:
  Request(int rank, int size) : rank(rank), size(size) {}

  Span read(const at::Tensor& tensor, Strides strides = Strides::kContiguous);
  /// For an input that the call's own output may overwrite.
  Span read_copy(const at::Tensor& tensor);
  Span write(const at::Tensor& tensor, Strides strides = Strides::kContiguous);
  Span update(const at::Tensor& tensor, Strides strides = Strides::kContiguous);

  /// Checks a root or a peer.
  int member(std::int64_t candidate, const char* what) const;

  enum class Widening : bool { kNo, kBytesAndBools };
  /// Call it once the reductions are planned. `function` is the name in HCCL's own error.
  void reduce_with(const c10d::ReduceOp& op, const char* function, Widening widening);

  /// Takes over the tensors and transfers of another request.
  void absorb(const Request& other);

  Schedule schedule;
  int rank;
  int size;
  /// Whether its tensors are the host's. HCCL's limits do not apply then.
  bool on_host = false;
  /// Has no index until there is a tensor.
  c10::Device device = runtime::kNpu;
  runtime::Accesses accesses;
  std::vector<at::Tensor> inputs;
  std::vector<at::Tensor> outputs;

 private:
  enum class Use : std::uint8_t { kRead, kReadCopy, kFactor, kWrite, kUpdate };

  Span add(const at::Tensor& tensor, Strides strides, Use use);
  void check(const at::Tensor& tensor, Strides strides);
  void refuse(const std::string& message) const;
};

}  // namespace foothill::distributed
