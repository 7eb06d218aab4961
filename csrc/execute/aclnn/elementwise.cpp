// TensorIterator settles shapes, strides and types here as it does for the CPU, and refuses what
// the CPU would. It touches no data on a device.

#include <ATen/ExpandUtils.h>
#include <ATen/TensorIterator.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>

#include "execute/aclnn/adapters.h"
#include "execute/aclnn/launch.h"

namespace foothill::execute::aclnn {
namespace {

using MakeIterator = at::TensorIterator (*)(at::TensorBase&, const at::TensorBase&,
                                            const at::TensorBase&);

/// Whether PyTorch lets `alpha` scale a tensor of that type.
bool scales(const at::Scalar& alpha, at::ScalarType type) {
  if (type == at::kBool) {
    return alpha.isIntegral(/*includeBool=*/true);
  }
  return !alpha.isBoolean() && c10::canCast(alpha.type(), type);
}

/// The kernels promote types by rules of their own, so they get operands of one type.
at::Tensor operand(const Launch& call, const at::Tensor& tensor, at::ScalarType type) {
  if (tensor.is_cpu()) {
    return at::full({}, tensor.to(type).item(), at::TensorOptions(call.device()).dtype(type));
  }
  return tensor.to(type);
}

/// `alpha` is for the kernels that take one.
template <Other Kind, typename... Alpha>
bool binary(Launch& call, MakeIterator make, const at::Tensor& self, const at::Tensor& other,
            const Alpha&... alpha) {
  if (other.is_cpu() != (Kind == Other::kNumber) || (self.is_cpu() && other.is_cpu())) {
    return false;
  }
  at::TensorBase destination = call.destination();
  const at::TensorIterator iterator = make(destination, self, other);
  const at::ScalarType type = iterator.common_dtype();
  if (!call.takes(type) || !(scales(alpha, type) && ...)) {
    return false;
  }
  const at::Tensor& out = call.add_result(iterator.output());
  if constexpr (Kind == Other::kNumber) {
    return call.launch(operand(call, self, type), other.item(), alpha..., out);
  } else {
    return call.launch(operand(call, self, type), operand(call, other, type), alpha..., out);
  }
}

const at::Tensor& unary_result(Launch& call) {
  at::TensorBase destination = call.destination();
  const at::Tensor self = call.tensor(0);
  return call.add_result(at::TensorIterator::unary_op(destination, self).output());
}

}  // namespace

bool cast(Launch& call) {
  const at::Tensor from = call.tensor(1);
  const at::Tensor& to = call.add_result(call.destination());
  return to.dtype() != from.dtype() && to.sizes() == from.sizes() &&
         call.launch(from, to.scalar_type(), to);
}

bool assign(Launch& call) {
  const at::Tensor from = call.tensor(1);
  const at::Tensor& to = call.add_result(call.destination());
  return !from.is_cpu() && at::is_expandable_to(from.sizes(), to.sizes()) && call.launch(to, from);
}

bool fill(Launch& call) {
  const at::Tensor& self = call.add_result(call.destination());
  // Through the CPU's kernel, which rounds the value and refuses one that is out of range.
  const at::Tensor value = at::empty({}, self.scalar_type());
  if (call[1].isScalar()) {
    value.fill_(call[1].toScalar());
  } else if (call.tensor(1).is_cpu()) {
    value.fill_(call.tensor(1));
  } else {
    return false;
  }
  return call.launch(self, value.item());
}

bool fill_from_card(Launch& call) {
  return call.tensor(1).dim() == 0 && assign(call);
}

bool zero(Launch& call) {
  return call.launch(call.add_result(call.destination()));
}

template <Other Kind>
bool add(Launch& call) {
  return binary<Kind>(call, at::TensorIterator::binary_op, call.tensor(0), call.tensor(1),
                      call[2].toScalar());
}

template <Other Kind>
bool multiply(Launch& call) {
  return binary<Kind>(call, at::TensorIterator::binary_op, call.tensor(0), call.tensor(1));
}

template <Other Kind>
bool divide(Launch& call) {
  return binary<Kind>(call, at::TensorIterator::binary_float_op, call.tensor(0), call.tensor(1));
}

template bool add<Other::kTensor>(Launch&);
template bool add<Other::kNumber>(Launch&);
template bool multiply<Other::kTensor>(Launch&);
template bool multiply<Other::kNumber>(Launch&);
template bool divide<Other::kTensor>(Launch&);
template bool divide<Other::kNumber>(Launch&);

bool silu(Launch& call) {
  return !call.tensor(0).is_cpu() && call.launch(call.tensor(0), unary_result(call));
}

bool gelu(Launch& call) {
  const std::string_view approximate = call[1].toStringView();
  const std::int64_t by_tanh = approximate == "tanh" ? 1 : 0;
  return !call.tensor(0).is_cpu() && (by_tanh == 1 || approximate == "none") &&
         call.launch(call.tensor(0), by_tanh, unary_result(call));
}

bool contiguous_gelu(Launch& call) {
  const at::Tensor self = call.tensor(0);
  const std::int64_t by_tanh = call[1].toStringView() == "tanh" ? 1 : 0;
  return call.launch(self, by_tanh, call.result(self.sizes(), self.scalar_type()));
}

}  // namespace foothill::execute::aclnn
