#pragma once

#include <complex>
#include <cstdint>
#include <functional>
#include <vector>

#include "machine.h"

namespace cann_double {

using aclnnStatus = int;
inline constexpr aclnnStatus ACLNN_ERR_PARAM_NULLPTR = 161001;
inline constexpr aclnnStatus ACLNN_ERR_PARAM_INVALID = 161002;

// NOLINTNEXTLINE(performance-enum-size): it is C's enum.
enum aclDataType {
  ACL_FLOAT = 0,
  ACL_FLOAT16 = 1,
  ACL_INT8 = 2,
  ACL_INT32 = 3,
  ACL_UINT8 = 4,
  ACL_INT16 = 6,
  ACL_INT64 = 9,
  ACL_DOUBLE = 11,
  ACL_BOOL = 12,
  ACL_COMPLEX64 = 16,
  ACL_COMPLEX128 = 17,
  ACL_BF16 = 27,
};

using Shape = std::vector<std::int64_t>;
/// Wide enough for every value of every type.
using Real = long double;
using Value = std::complex<Real>;

std::size_t size_of(aclDataType type);
Value load(const std::byte* from, aclDataType type);
/// Converts as a cast in C does, with ties to even for the two half types.
void store(std::byte* to, aclDataType type, Value value);

struct aclTensor : Object {
  aclTensor() : Object("tensor") {}
  Shape shape;
  Shape strides;
  std::int64_t offset = 0;
  std::int64_t storage_elements = 1;
  aclDataType type = ACL_FLOAT;
  void* data = nullptr;
};

struct aclScalar : Object {
  aclScalar() : Object("scalar") {}
  Value value;
  aclDataType type = ACL_FLOAT;
};

struct aclIntArray : Object {
  aclIntArray() : Object("array") {}
  Shape values;
};

struct aclOpExecutor : Object {
  aclOpExecutor() : Object("executor") {}
  std::string kernel;
  std::uint64_t workspace_size = 0;
  /// They must still be there at the launch.
  std::vector<const void*> descriptors;
  std::function<void(int card)> compute;
};

}  // namespace cann_double
