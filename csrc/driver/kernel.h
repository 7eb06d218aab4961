#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <variant>

namespace foothill::driver {

enum class DataType : std::uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
};

/// A view of device memory. Every count is in elements. Null `storage` stands for no tensor.
struct TensorView {
  const void* storage = nullptr;
  std::int64_t storage_size = 0;
  std::int64_t offset = 0;
  std::span<const std::int64_t> sizes;
  std::span<const std::int64_t> strides;
  DataType type = DataType::kFloat32;
};

/// A number of any type, for an argument that takes one.
using Number = std::variant<bool, std::int64_t, double, std::complex<double>>;

using KernelArgument = std::variant<TensorView, Number, std::span<const std::int64_t>, DataType,
                                    bool, std::int8_t, std::int64_t, double>;

/// A call of one of the card's own kernels.
struct KernelCall {
  /// Such as "aclnnAdd".
  std::string_view kernel;
  /// As in the kernel's published signature, results included.
  std::span<const KernelArgument> arguments;
  /// From 0 to 3.
  int deterministic_level = 0;
  /// Gives device memory that nothing on another stream will use before the kernel has run. It is
  /// called at most once, and may throw.
  std::function<void*(std::size_t bytes)> workspace;
};

}  // namespace foothill::driver
