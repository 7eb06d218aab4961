#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>

#include "execute/operator.h"

namespace foothill::aten {

/// An op that computes with the CPU kernel that it has in PyTorch's dispatcher.
class CpuOperator final : public execute::Operator {
 public:
  explicit CpuOperator(const c10::OperatorHandle& op, bool is_foreign = false);

  void compute(execute::Stack& stack, execute::Numerics numerics) const override;
  execute::Stack infer(const execute::Stack& arguments, execute::Numerics numerics) const override;
  std::optional<execute::Stack> infer_without_values(const execute::Stack& arguments,
                                                     execute::Numerics numerics) const override;
  void compute_into(execute::Stack& arguments, std::span<const at::Tensor> outputs,
                    execute::Numerics numerics) const override;

 private:
  /// The results of the op's kernel for the device that the stand-ins are on.
  execute::Stack call_on_stand_ins(execute::Stack stand_ins, c10::Device device,
                                   execute::Numerics numerics) const;
  void call(const c10::OperatorHandle& overload, execute::Stack& stack,
            execute::Numerics numerics) const;

  c10::OperatorHandle op_;
  /// The overload that writes the op's one result where it is told to, which saves a copy.
  std::optional<c10::OperatorHandle> out_form_;
};

}  // namespace foothill::aten
