#include "execute/aclnn/launch.h"

#include <ATen/EmptyTensor.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/base/context.h"
#include "runtime/memory/allocator.h"
#include "runtime/numerics/determinism.h"
#include "runtime/streams/stream.h"
#include "runtime/streams/submit.h"

namespace foothill::execute::aclnn {
namespace {

using driver::DataType;

constexpr std::int64_t kMostDimensions = 8;

DataType data_type(at::ScalarType type) {
  using Pair = std::pair<at::ScalarType, DataType>;
  static constexpr auto kTypes = std::to_array<Pair>({
      {at::kBool, DataType::kBool},
      {at::kChar, DataType::kInt8},
      {at::kShort, DataType::kInt16},
      {at::kInt, DataType::kInt32},
      {at::kLong, DataType::kInt64},
      {at::kByte, DataType::kUInt8},
      {at::kHalf, DataType::kFloat16},
      {at::kBFloat16, DataType::kBFloat16},
      {at::kFloat, DataType::kFloat32},
      {at::kDouble, DataType::kFloat64},
      {at::kComplexFloat, DataType::kComplex64},
      {at::kComplexDouble, DataType::kComplex128},
  });
  const auto* const found = std::ranges::find(kTypes, type, &Pair::first);
  TORCH_INTERNAL_ASSERT(found != kTypes.end(), "no row of the table takes ", type);
  return found->second;
}

/// Whether its values are the bytes in its storage.
bool is_plain(const at::Tensor& tensor) {
  return tensor.layout() == at::kStrided && !tensor.is_nested() && !tensor.is_conj() &&
         !tensor.is_neg() && !tensor._is_zerotensor() &&
         at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize(),
                                          tensor.storage_offset()) <= tensor.storage().nbytes();
}

bool is_written(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

}  // namespace

bool Launch::fits() {
  for (std::size_t index = 0; index < arguments_.size(); ++index) {
    const at::Tensor each = tensor(index);
    if (each.defined() && !fits(each, is_written(schema_.arguments()[index]))) {
      return false;
    }
  }
  if (!destination_.defined()) {
    return !device_.is_cpu();
  }
  destination_.storage().mutable_data();  // A copy-on-write storage gets its own bytes.
  const auto shares_storage = [this](const c10::IValue& value) {
    return value.isTensor() && value.toTensor().defined() &&
           value.toTensor().is_alias_of(destination_);
  };
  return row_.is_elementwise || std::ranges::count_if(arguments_, shares_storage) == 1;
}

bool Launch::fits(const at::Tensor& tensor, bool written) {
  if (tensor.is_cpu()) {
    return row_.is_elementwise && tensor.dim() == 0 && !written;
  }
  if (device_.is_cpu()) {
    device_ = tensor.device();
  }
  if (written) {
    destination_ = tensor;
  }
  return tensor.device() == device_ && device_.type() == runtime::kNpu && is_plain(tensor) &&
         takes(tensor.scalar_type()) && tensor.dim() <= kMostDimensions &&
         (!written || at::has_internal_overlap(tensor) != at::MemOverlap::Yes);
}

at::Tensor Launch::tensor(std::size_t index) const {
  return arguments_[index].isTensor() ? arguments_[index].toTensor() : at::Tensor();
}

at::Tensor Launch::result(at::IntArrayRef sizes, at::ScalarType type) {
  if (!destination_.defined()) {
    return add_result(at::empty(sizes, at::TensorOptions(device_).dtype(type)));
  }
  at::native::resize_output(destination_, sizes);
  return add_result(destination_);
}

const at::Tensor& Launch::add_result(at::Tensor tensor) {
  return results_.emplace_back(std::move(tensor)).toTensor();
}

driver::KernelArgument Launch::describe(const at::Tensor& tensor) {
  if (!tensor.defined()) {
    return driver::TensorView{};
  }
  return driver::TensorView{
      .storage = tensor.storage().data(),
      .storage_size = static_cast<std::int64_t>(tensor.storage().nbytes() / tensor.itemsize()),
      .offset = tensor.storage_offset(),
      .sizes = {tensor.sizes().data(), tensor.sizes().size()},
      .strides = {tensor.strides().data(), tensor.strides().size()},
      .type = data_type(tensor.scalar_type())};
}

driver::KernelArgument Launch::describe(const at::Scalar& scalar) {
  if (scalar.isBoolean()) {
    return driver::Number(scalar.toBool());
  }
  if (scalar.isComplex()) {
    return driver::Number(static_cast<std::complex<double>>(scalar.toComplexDouble()));
  }
  return scalar.type() == at::kLong ? driver::Number(scalar.toLong())
                                    : driver::Number(scalar.toDouble());
}

driver::KernelArgument Launch::describe(at::ScalarType type) {
  return data_type(type);
}

driver::KernelArgument Launch::describe(at::IntArrayRef integers) {
  return std::span(integers.data(), integers.size());
}

void Launch::submit(std::initializer_list<driver::KernelArgument> arguments) const {
  if (results_.front().toTensor().numel() == 0) {
    return;
  }
  const c10::Stream stream = runtime::current_stream(device_.index());
  const auto run = [&](runtime::Accesses& /*revealed*/) {
    // Freed at once: only later work on this stream can be given the block.
    c10::DataPtr workspace;
    const auto allocate = [&](std::size_t bytes) {
      workspace = runtime::allocate(bytes, stream);
      return workspace.get();
    };
    runtime::driver().launch(runtime::handle(stream),
                             {.kernel = row_.kernel,
                              .arguments = {arguments.begin(), arguments.size()},
                              .deterministic_level = runtime::deterministic_level(),
                              .workspace = allocate});
  };
  // On a real card there is no checker to read the accesses, and no capture.
  runtime::submit(stream, {.name = row_.kernel, .accesses = {}, .run = run, .record = {}});
}

}  // namespace foothill::execute::aclnn
