#pragma once

#include <c10/core/impl/LocalDispatchKeySet.h>
#include <c10/util/FunctionRef.h>

#include <optional>

#include "execute/alias_set.h"
#include "execute/executor.h"
#include "execute/operator.h"
#include "rules/limits.h"
#include "runtime/streams/submit.h"

namespace foothill::execute {

/// Keeps autograd and autocast, the CPU's included, out of a CPU kernel that works on aliases.
class KernelScope {
 public:
  KernelScope();

 private:
  c10::impl::ExcludeDispatchKeyGuard excluded_;
};

/// One call of an op, on its way to becoming a task: `argument` for each tensor, then `validate`,
/// then `submit`.
class OpCall {
 public:
  explicit OpCall(const Operator& op)
      : op_(op),
        aliases_(/*may_escape=*/op.is_foreign),
        checks_limits_(rules::checks_limits()),
        host_waits_(op.is_foreign || op.info.host_wait == rules::HostWait::kAlways) {}

  /// What the kernel gets for a tensor in argument `index`. The tensor must outlive this call.
  at::Tensor argument(std::size_t index, const at::Tensor& tensor, bool written);
  /// Names the device of an op that may have no device tensor to tell it.
  void default_to(c10::Device device);

  /// Refuses mixed devices, and what the chip would. Host arguments are safe to read afterwards.
  /// An unboxed kernel passes no arguments, so its op's record must not depend on any.
  void validate(c10::ArrayRef<c10::IValue> arguments = {});

  /// Submits `work` as a task. It gets `executor()`, or during a capture the shapes-only one.
  void submit(c10::function_ref<runtime::NodePtr(const Executor&)> work);

  const Operator& op() const { return op_; }
  c10::Stream stream() const;
  AliasSet& aliases() { return aliases_; }
  /// The accesses that are known before the task runs.
  runtime::Accesses& accesses() { return accesses_; }
  /// For `work`: those that are not, such as the writes of its results.
  runtime::Accesses& revealed() { return *revealed_; }
  /// For `work`: the device tensor for a result of the CPU's kernel.
  at::Tensor adopt(at::Tensor result);

 private:
  struct Misplaced {
    std::size_t index;
    c10::Device device;
  };

  const Operator& op_;
  AliasSet aliases_;
  runtime::Accesses accesses_;
  runtime::Accesses* revealed_ = nullptr;
  c10::DeviceIndex device_ = -1;
  /// The first tensor that is on another device than the op.
  std::optional<Misplaced> misplaced_;
  bool uploads_arguments_ = false;
  rules::Operands operands_;
  bool checks_limits_;
  bool host_waits_;
};

}  // namespace foothill::execute
