#pragma once

#include <vector>

#include "descriptors.h"

// Reading and writing a tensor's elements, always in the row-major order of its shape.
namespace cann_double {

using Values = std::vector<Value>;

std::int64_t count_of(const Shape& shape);
/// Throws if the two do not broadcast.
Shape broadcast(const Shape& left, const Shape& right);
/// The place of each element, in elements, under those strides.
Shape places(const Shape& shape, const Shape& strides);

Values read(int card, const aclTensor& tensor);
Values read(int card, const aclTensor& tensor, const Shape& shape);
void write(int card, const aclTensor& tensor, const Values& values);
/// Keeps the bits, for two tensors of one type.
void copy_bits(int card, const aclTensor& to, const aclTensor& from);

/// The values as that type holds them.
Values rounded(Values values, aclDataType type);

}  // namespace cann_double
