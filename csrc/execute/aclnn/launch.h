#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

#include <initializer_list>

#include "driver/kernel.h"
#include "execute/aclnn/table.h"

namespace foothill::execute::aclnn {

/// One op on its way to one row's kernel.
class Launch {
 public:
  /// The arguments must outlive the call.
  Launch(const Row& row, const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments)
      : row_(row), schema_(schema), arguments_(arguments) {}

  /// Whether the tensors are such as the kernel can take, whatever their shapes mean.
  bool fits();
  bool takes(at::ScalarType type) const { return (row_.dtypes & rules::dtype_bit(type)) != 0; }

  const c10::IValue& operator[](std::size_t index) const { return arguments_[index]; }
  /// Undefined for None.
  at::Tensor tensor(std::size_t index) const;
  /// What an in-place or `out=` op writes. Undefined for any other.
  const at::Tensor& destination() const { return destination_; }
  c10::Device device() const { return device_; }

  /// The op's next result: the destination, resized, or else a new tensor. A destination must be of
  /// that type.
  at::Tensor result(at::IntArrayRef sizes, at::ScalarType type);
  const at::Tensor& add_result(at::Tensor tensor);
  torch::jit::Stack& results() { return results_; }

  /// Submits the kernel, unless its first result is empty. The arguments are in its own order.
  template <typename... Args>
  bool launch(const Args&... args) const {
    submit({describe(args)...});
    return true;
  }

 private:
  static driver::KernelArgument describe(const at::Tensor& tensor);
  static driver::KernelArgument describe(const at::Scalar& scalar);
  static driver::KernelArgument describe(at::ScalarType type);
  static driver::KernelArgument describe(at::IntArrayRef integers);

  template <typename Plain>
    requires std::is_arithmetic_v<Plain>
  static driver::KernelArgument describe(Plain value) {
    return driver::KernelArgument(std::in_place_type<Plain>, value);
  }

  bool fits(const at::Tensor& tensor, bool written);
  void submit(std::initializer_list<driver::KernelArgument> arguments) const;

  const Row& row_;
  const c10::FunctionSchema& schema_;
  c10::ArrayRef<c10::IValue> arguments_;
  at::Tensor destination_;
  c10::Device device_ = c10::kCPU;
  torch::jit::Stack results_;
};

}  // namespace foothill::execute::aclnn
