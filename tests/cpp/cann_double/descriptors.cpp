// libnnopbase.so. Signatures: Ascend/op-plugin, op_plugin/utils/op_api_common_base.h.

#include "descriptors.h"

#include <bit>
#include <cmath>
#include <cstring>

namespace cann_double {
namespace {

template <typename Type>
Type bytes_as(const std::byte* from) {
  Type value{};
  std::memcpy(static_cast<void*>(&value), from, sizeof value);
  return value;
}

template <typename Type>
void put(std::byte* to, Type value) {
  std::memcpy(to, &value, sizeof value);
}

/// A 16-bit floating type, by the bits of its fraction.
template <int kFraction>
struct Half {
  static constexpr int kBias = (1U << (14U - kFraction)) - 1;
  static constexpr unsigned kOne = 1U << static_cast<unsigned>(kFraction);
  static constexpr unsigned kSign = 0x8000;
  static constexpr unsigned kInfinity = kSign - kOne;

  static double decode(unsigned bits) {
    const unsigned magnitude = bits % kSign;
    const int exponent = static_cast<int>(magnitude / kOne);
    double value = std::ldexp((magnitude % kOne) + (exponent > 0 ? kOne : 0),
                              std::max(exponent, 1) - kBias - kFraction);
    if (magnitude >= kInfinity) {
      value = magnitude == kInfinity ? INFINITY : NAN;
    }
    return bits >= kSign ? -value : value;
  }

  static std::uint16_t encode(float value) {
    if (std::isnan(value)) {
      return kInfinity + (kOne / 2);
    }
    const unsigned sign = std::signbit(value) ? kSign : 0;
    if (std::isinf(value) || value == 0) {
      return sign + (value == 0 ? 0 : kInfinity);
    }
    const int exponent = std::max(std::ilogb(value), 1 - kBias);
    const double units = std::nearbyint(std::ldexp(std::abs(double{value}), kFraction - exponent));
    const double magnitude = units + (static_cast<double>(exponent + kBias - 1) * kOne);
    return sign + static_cast<unsigned>(std::min<double>(magnitude, kInfinity));
  }
};
using Float16 = Half<10>;
using BFloat16 = Half<7>;

/// Wraps around, as integer arithmetic does.
std::uint64_t wrapped(Real value) {
  const Real magnitude = std::isfinite(value) ? std::fmod(std::abs(value), 0x1p64L) : 0;
  const auto bits = static_cast<std::uint64_t>(magnitude);
  return value < 0 ? -bits : bits;
}

template <typename Type, typename Fill>
Type* create(const char* function, const Fill& fill) {
  Type* created = nullptr;
  serve(function, [&] {
    const auto object = std::make_shared<Type>();
    fill(*object);
    created = machine().adopt(object);
  });
  return created;
}

}  // namespace

std::size_t size_of(aclDataType type) {
  static const std::map<aclDataType, std::size_t> sizes = {
      {ACL_BOOL, 1},    {ACL_INT8, 1},   {ACL_UINT8, 1},     {ACL_INT16, 2},
      {ACL_FLOAT16, 2}, {ACL_BF16, 2},   {ACL_INT32, 4},     {ACL_FLOAT, 4},
      {ACL_INT64, 8},   {ACL_DOUBLE, 8}, {ACL_COMPLEX64, 8}, {ACL_COMPLEX128, 16}};
  require(sizes.contains(type), ACLNN_ERR_PARAM_INVALID, "the double lacks this data type");
  return sizes.at(type);
}

Value load(const std::byte* from, aclDataType type) {
  switch (type) {
    case ACL_BOOL:
      return *from == std::byte{0} ? 0 : 1;
    case ACL_UINT8:
      return bytes_as<std::uint8_t>(from);
    case ACL_INT8:
      return bytes_as<std::int8_t>(from);
    case ACL_INT16:
      return bytes_as<std::int16_t>(from);
    case ACL_INT32:
      return bytes_as<std::int32_t>(from);
    case ACL_INT64:
      return bytes_as<std::int64_t>(from);
    case ACL_FLOAT16:
      return Float16::decode(bytes_as<std::uint16_t>(from));
    case ACL_BF16:
      return std::bit_cast<float>(std::uint32_t{bytes_as<std::uint16_t>(from)} << 16U);
    case ACL_FLOAT:
      return bytes_as<float>(from);
    case ACL_DOUBLE:
      return bytes_as<double>(from);
    case ACL_COMPLEX64:
      return bytes_as<std::complex<float>>(from);
    case ACL_COMPLEX128:
      return bytes_as<std::complex<double>>(from);
  }
  return {};
}

void store(std::byte* to, aclDataType type, Value value) {
  const Real real = value.real();
  switch (type) {
    case ACL_BOOL:
      return put(to, value != Value());
    case ACL_UINT8:
    case ACL_INT8:
      return put<std::uint8_t>(to, wrapped(real));
    case ACL_INT16:
      return put<std::uint16_t>(to, wrapped(real));
    case ACL_INT32:
      return put<std::uint32_t>(to, wrapped(real));
    case ACL_INT64:
      return put(to, wrapped(real));
    case ACL_FLOAT16:
      return put(to, Float16::encode(static_cast<float>(real)));
    case ACL_BF16:
      return put(to, BFloat16::encode(static_cast<float>(real)));
    case ACL_FLOAT:
      return put(to, static_cast<float>(real));
    case ACL_DOUBLE:
      return put(to, static_cast<double>(real));
    case ACL_COMPLEX64:
      return put(to, std::complex<float>(value));
    case ACL_COMPLEX128:
      return put(to, std::complex<double>(value));
  }
}

extern "C" {

aclTensor* aclCreateTensor(const std::int64_t* viewDims, std::uint64_t viewDimsNum,
                           aclDataType dataType, const std::int64_t* stride, std::int64_t offset,
                           int format, const std::int64_t* storageDims,
                           std::uint64_t storageDimsNum, void* tensorData) {
  return create<aclTensor>(__func__, [&](aclTensor& tensor) {
    // ACL_FORMAT_ND fits any rank. NCL, NCHW and NCDHW each name one, and the rest are private.
    const std::map<int, std::uint64_t> ranks = {{2, viewDimsNum}, {47, 3}, {0, 4}, {30, 5}};
    require(ranks.contains(format) && ranks.at(format) == viewDimsNum, ACLNN_ERR_PARAM_INVALID,
            "the format does not fit the shape");
    size_of(dataType);
    tensor.shape.assign(viewDims, viewDims + viewDimsNum);
    tensor.strides.assign(stride, stride + viewDimsNum);
    tensor.offset = offset;
    for (std::uint64_t dim = 0; dim < storageDimsNum; ++dim) {
      tensor.storage_elements *= storageDims[dim];
    }
    tensor.type = dataType;
    tensor.data = tensorData;
  });
}

aclScalar* aclCreateScalar(void* value, aclDataType dataType) {
  return create<aclScalar>(__func__, [&](aclScalar& scalar) {
    size_of(dataType);
    scalar.value = load(static_cast<const std::byte*>(value), dataType);
    scalar.type = dataType;
  });
}

aclIntArray* aclCreateIntArray(const std::int64_t* value, std::uint64_t size) {
  return create<aclIntArray>(__func__,
                             [&](aclIntArray& array) { array.values.assign(value, value + size); });
}

aclnnStatus aclDestroyTensor(const aclTensor* tensor) {
  return serve(__func__, [=] { machine().destroy<aclTensor>(tensor); });
}

aclnnStatus aclDestroyScalar(const aclScalar* scalar) {
  return serve(__func__, [=] { machine().destroy<aclScalar>(scalar); });
}

aclnnStatus aclDestroyIntArray(const aclIntArray* array) {
  return serve(__func__, [=] { machine().destroy<aclIntArray>(array); });
}

aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor) {
  return serve(__func__, [=] { machine().destroy<aclOpExecutor>(executor); });
}
}

}  // namespace cann_double
