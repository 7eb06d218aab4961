#include "elements.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace cann_double {
namespace {

/// Where each element really is, with the tensor broadcast to `shape`.
std::vector<std::byte*> addresses(int card, const aclTensor& tensor, const Shape& shape) {
  Shape strides(shape.size() - tensor.shape.size());
  for (std::size_t dim = 0; dim < tensor.shape.size(); ++dim) {
    strides.push_back(tensor.shape[dim] == 1 ? 0 : tensor.strides[dim]);
  }
  const std::size_t size = size_of(tensor.type);
  std::byte* const storage = machine().behind(card, tensor.data, tensor.storage_elements * size);
  std::vector<std::byte*> found;
  found.reserve(count_of(shape));
  for (const std::int64_t place : places(shape, strides)) {
    require(tensor.offset + place < tensor.storage_elements, ACLNN_ERR_PARAM_INVALID,
            "the view reaches beyond its storage");
    found.push_back(storage + ((tensor.offset + place) * size));
  }
  return found;
}

}  // namespace

std::int64_t count_of(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    count *= size;
  }
  return count;
}

Shape broadcast(const Shape& left, const Shape& right) {
  if (left.size() < right.size()) {
    return broadcast(right, left);
  }
  Shape shape = left;
  auto size = shape.end() - static_cast<std::ptrdiff_t>(right.size());
  for (const std::int64_t other : right) {
    require(*size == other || *size == 1 || other == 1, ACLNN_ERR_PARAM_INVALID,
            "the shapes do not broadcast");
    *size = *size == 1 ? other : *size;
    ++size;
  }
  return shape;
}

Shape places(const Shape& shape, const Shape& strides) {
  Shape found = {0};
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    Shape finer;
    finer.reserve(found.size() * shape[dim]);
    for (const std::int64_t place : found) {
      for (std::int64_t index = 0; index < shape[dim]; ++index) {
        finer.push_back(place + (index * strides[dim]));
      }
    }
    found = std::move(finer);
  }
  return found;
}

Values read(int card, const aclTensor& tensor) {
  return read(card, tensor, tensor.shape);
}

Values read(int card, const aclTensor& tensor, const Shape& shape) {
  Values values;
  values.reserve(count_of(shape));
  for (const std::byte* address : addresses(card, tensor, shape)) {
    values.push_back(load(address, tensor.type));
  }
  return values;
}

void write(int card, const aclTensor& tensor, const Values& values) {
  std::size_t next = 0;
  for (std::byte* address : addresses(card, tensor, tensor.shape)) {
    store(address, tensor.type, values.at(next++));
  }
}

void copy_bits(int card, const aclTensor& to, const aclTensor& from) {
  const std::size_t size = size_of(to.type);
  std::vector<std::byte> bits(count_of(to.shape) * size);
  std::byte* next = bits.data();
  for (const std::byte* address : addresses(card, from, to.shape)) {
    next = std::copy_n(address, size, next);
  }
  next = bits.data();
  for (std::byte* address : addresses(card, to, to.shape)) {
    std::memcpy(address, next, size);
    next += size;
  }
}

Values rounded(Values values, aclDataType type) {
  std::array<std::byte, sizeof(std::complex<double>)> bytes{};
  for (Value& value : values) {
    store(bytes.data(), type, value);
    value = load(bytes.data(), type);
  }
  return values;
}

}  // namespace cann_double
