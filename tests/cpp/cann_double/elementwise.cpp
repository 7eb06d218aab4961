// The elementwise kernels of libopapi.so. Signatures and checks: the aclnn_<op>.h headers of
// hicann/ops-math and hicann/ops-nn.

#include <cmath>
#include <numbers>

#include "phases.h"

namespace cann_double {
namespace {

/// Booleans, integers, floating types and complex ones, in the order in which they can be cast.
int category(aclDataType type) {
  if (type == ACL_COMPLEX64 || type == ACL_COMPLEX128) {
    return 3;
  }
  if (type == ACL_DOUBLE || std::ranges::count(kFloats, type) == 1) {
    return 2;
  }
  return type == ACL_BOOL ? 0 : 1;
}

// Real operands get real arithmetic, where an infinity times a zero imaginary part makes no NaN.
Value times(Value a, Value b) {
  return a.imag() == 0 && b.imag() == 0 ? a.real() * b.real() : a * b;
}

Value over(Value a, Value b) {
  return a.imag() == 0 && b.imag() == 0 ? a.real() / b.real() : a / b;
}

auto plus(const aclScalar& alpha) {
  return [scale = alpha.value](Value a, Value b) { return a + times(b, scale); };
}

template <typename Operation>
Compute unary(const aclTensor& self, const aclTensor& out, Operation operation) {
  check(self.shape == out.shape, "self and out differ in shape");
  return [=](int card) {
    Values values = read(card, self);
    std::ranges::transform(values, values.begin(), operation);
    write(card, out, values);
  };
}

template <typename Operation>
Compute binary(const aclTensor& self, const aclTensor& other, const aclTensor& out,
               Operation operation) {
  check(broadcast(self.shape, other.shape) == out.shape, "out has the wrong shape");
  check(std::max(category(self.type), category(other.type)) <= category(out.type),
        "the result cannot be cast to out's type");
  return [=](int card) {
    Values values = read(card, self, out.shape);
    std::ranges::transform(values, read(card, other, out.shape), values.begin(), operation);
    write(card, out, values);
  };
}

template <typename Operation>
Compute binary(const aclTensor& self, const aclScalar& other, const aclTensor& out,
               Operation operation) {
  check(std::max(category(self.type), category(other.type)) <= category(out.type),
        "the result cannot be cast to out's type");
  return unary(self, out, [=, number = other.value](Value a) { return operation(a, number); });
}

template <typename Function>
Compute activation(const aclTensor& self, const aclTensor& out, Function function) {
  check(self.type == out.type, "self and out differ in type");
  return unary(self, out, [=](Value x) { return Value(function(static_cast<double>(x.real()))); });
}

Compute filled(const aclTensor& self, Value value) {
  return [=](int card) { write(card, self, Values(count_of(self.shape), value)); };
}

double gelu_by_erf(double x) {
  return x * std::erfc(-x / std::numbers::sqrt2) / 2;
}

double gelu_by_tanh(double x) {
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + (0.044715 * x * x * x)))) / 2;
}

}  // namespace

extern "C" {

aclnnStatus aclnnInplaceCopyGetWorkspaceSize(Tensor selfRef, Tensor src, Size size, Executor run) {
  return first_phase(__func__, size, run, [=](Arguments& get) -> Compute {
    const aclTensor to = get(selfRef);
    const aclTensor from = get(src);
    check(broadcast(to.shape, from.shape) == to.shape, "src does not broadcast to selfRef");
    if (to.type == from.type) {
      return [=](int card) { copy_bits(card, to, from); };
    }
    return [=](int card) { write(card, to, read(card, from, to.shape)); };
  });
}
SECOND_PHASE(aclnnInplaceCopy)

aclnnStatus aclnnInplaceFillScalarGetWorkspaceSize(Tensor selfRef, Scalar value, Size size,
                                                   Executor run) {
  return first_phase(__func__, size, run,
                     [=](Arguments& get) { return filled(get(selfRef), get(value).value); });
}
SECOND_PHASE(aclnnInplaceFillScalar)

aclnnStatus aclnnInplaceZeroGetWorkspaceSize(Tensor selfRef, Size size, Executor run) {
  return first_phase(__func__, size, run, [=](Arguments& get) { return filled(get(selfRef), 0); });
}
SECOND_PHASE(aclnnInplaceZero)

aclnnStatus aclnnCastGetWorkspaceSize(Tensor self, aclDataType dtype, Tensor out, Size size,
                                      Executor run) {
  return first_phase(__func__, size, run, [=](Arguments& get) {
    return unary(get(self), get(out, {dtype}), [](Value x) { return x; });
  });
}
SECOND_PHASE(aclnnCast)

aclnnStatus aclnnAddGetWorkspaceSize(Tensor self, Tensor other, Scalar alpha, Tensor out, Size size,
                                     Executor run) {
  return first_phase(__func__, size, run, [=](Arguments& get) {
    return binary(get(self), get(other), get(out), plus(get(alpha)));
  });
}
SECOND_PHASE(aclnnAdd)

aclnnStatus aclnnAddsGetWorkspaceSize(Tensor self, Scalar other, Scalar alpha, Tensor out,
                                      Size size, Executor run) {
  return first_phase(__func__, size, run, [=](Arguments& get) {
    return binary(get(self), get(other), get(out), plus(get(alpha)));
  });
}
SECOND_PHASE(aclnnAdds)

aclnnStatus aclnnMulGetWorkspaceSize(Tensor self, Tensor other, Tensor out, Size size,
                                     Executor run) {
  return first_phase(__func__, size, run, [=](Arguments& get) {
    return binary(get(self), get(other), get(out), times);
  });
}
SECOND_PHASE(aclnnMul)

aclnnStatus aclnnMulsGetWorkspaceSize(Tensor self, Scalar other, Tensor out, Size size,
                                      Executor run) {
  return first_phase(__func__, size, run, [=](Arguments& get) {
    return binary(get(self), get(other), get(out), times);
  });
}
SECOND_PHASE(aclnnMuls)

aclnnStatus aclnnDivGetWorkspaceSize(Tensor self, Tensor other, Tensor out, Size size,
                                     Executor run) {
  return first_phase(__func__, size, run,
                     [=](Arguments& get) { return binary(get(self), get(other), get(out), over); });
}
SECOND_PHASE(aclnnDiv)

aclnnStatus aclnnDivsGetWorkspaceSize(Tensor self, Scalar other, Tensor out, Size size,
                                      Executor run) {
  return first_phase(__func__, size, run,
                     [=](Arguments& get) { return binary(get(self), get(other), get(out), over); });
}
SECOND_PHASE(aclnnDivs)

aclnnStatus aclnnSiluGetWorkspaceSize(Tensor self, Tensor out, Size size, Executor run) {
  return first_phase(__func__, size, run, [=](Arguments& get) {
    return activation(get(self, kFloats), get(out),
                      [](double x) { return x / (1 + std::exp(-x)); });
  });
}
SECOND_PHASE(aclnnSilu)

aclnnStatus aclnnGeluV2GetWorkspaceSize(Tensor x, std::int64_t approximate, Tensor y, Size size,
                                        Executor run) {
  return first_phase(__func__, size, run, [=](Arguments& get) {
    check(approximate == 0 || approximate == 1, "approximate must be 0 or 1");
    return activation(get(x, kFloats), get(y), approximate == 0 ? gelu_by_erf : gelu_by_tanh);
  });
}
SECOND_PHASE(aclnnGeluV2)
}

}  // namespace cann_double
