#include "execute/dry/shapes.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/core/Tensor.h>

#include <algorithm>
#include <array>
#include <bit>
#include <string>
#include <typeinfo>
#include <unordered_map>

#include "execute/op_call.h"
#include "rules/check_depth.h"
#include "runtime/dry/mode.h"
#include "runtime/findings/allowances.h"
#include "runtime/findings/limits.h"

namespace foothill::execute::dry {
namespace {

using Outcome = Inference::Outcome;

/// A program whose shapes never repeat starts afresh after so many.
constexpr std::size_t kMostKept = 65536;

/// All that the results' shapes can depend on, as bytes.
class ShapeKey {
 public:
  ShapeKey(const Operator& op, Values arguments)
      : bytes_(op.info.overload),
        // A learning rate changes in each step, and changes no shape.
        ignores_floats_(op.info.is_pointwise) {
    add_number(static_cast<std::int64_t>(typeid(op).hash_code()));
    add_number(static_cast<std::int64_t>(c10::get_default_dtype_as_scalartype()));
    add_number(static_cast<std::int64_t>(rules::check_depth()));
    add_number(runtime::limits::enforced() ? 1 : 0);
    add_number(runtime::is_allowed(op.info.name) ? 1 : 0);
    std::ranges::for_each(arguments, [this](const c10::IValue& value) { add(value); });
  }

  const std::string& bytes() const { return bytes_; }

 private:
  void add_number(std::int64_t number) {
    bytes_.append(std::bit_cast<std::array<char, sizeof number>>(number).data(), sizeof number);
  }

  void add(const c10::IValue& value) {
    if (value.isTensor() && value.toTensor().defined()) {
      const at::Tensor& tensor = value.toTensor();
      bytes_ += tensor.unsafeGetTensorImpl()->is_wrapped_number() ? 'w' : 't';
      bytes_ += static_cast<char>(tensor.scalar_type());
      add_number(tensor.dim());
      for (std::int64_t dim = 0; dim < tensor.dim(); ++dim) {
        add_number(tensor.size(dim));
        add_number(tensor.stride(dim));
      }
    } else if (value.isList()) {
      bytes_ += '[';
      std::ranges::for_each(value.toListRef(), [this](const c10::IValue& each) { add(each); });
      bytes_ += ']';
    } else if (value.isInt()) {
      bytes_ += 'i';
      add_number(value.toInt());
    } else if (value.isDouble()) {
      bytes_ += 'd';
      add_number(ignores_floats_ ? 0 : std::bit_cast<std::int64_t>(value.toDouble()));
    } else if (value.isBool()) {
      bytes_ += value.toBool() ? 'T' : 'F';
    } else if (value.isNone() || value.isTensor() || value.isGenerator()) {
      bytes_ += '-';
    } else {
      bytes_ += c10::str('<', value, '>');
    }
  }

  std::string bytes_;
  bool ignores_floats_;
};

/// A copy that Python has never seen, which can be dropped without the GIL.
at::Tensor plain_meta(const at::Tensor& like) {
  if (!like.defined()) {
    return like;
  }
  at::Tensor copy =
      at::detail::empty_strided_meta(like.sizes(), like.strides(), like.scalar_type());
  copy._set_conj(like.is_conj());
  return copy;
}

at::Tensor meta_vector(std::int64_t length, at::ScalarType type) {
  return at::detail::empty_meta({length}, type);
}

std::int64_t count_true(const at::Tensor& mask) {
  return mask.count_nonzero().item<std::int64_t>();
}

/// The indices that `self[indices]` has once its masks have been turned into positions.
c10::IValue without_masks(const c10::IValue& indices) {
  c10::impl::GenericList positions(indices.toList().elementType());
  for (const c10::IValue& index : indices.toListRef()) {
    if (!index.isTensor() || !index.toTensor().defined() || !rules::is_mask(index.toTensor())) {
      positions.push_back(index);
      continue;
    }
    const at::Tensor selected = meta_vector(count_true(index.toTensor()), at::kLong);
    for (std::int64_t dim = 0; dim < index.toTensor().dim(); ++dim) {
      positions.push_back(selected);
    }
  }
  return positions;
}

Inference ask_meta_kernel(const Operator& op, Values arguments, bool must_succeed) {
  Inference inference;
  const auto ask = [&] {
    const std::optional<Stack> results =
        op.infer_without_values(arguments.vec(), numerics_of(op.info));
    inference.outcome = results ? Outcome::kKnown : Outcome::kNoMetaKernel;
    for (const c10::IValue& result : results.value_or(Stack())) {
      inference.results.push_back(map_tensors(result, plain_meta));
    }
  };
  if (must_succeed) {
    ask();
  } else if (!runtime::dry::attempt(ask)) {
    inference = {};
  }
  return inference;
}

}  // namespace

Inference infer(const Operator& op, Values arguments, bool must_succeed) {
  const KernelScope scope;
  const std::string& overload = op.info.overload;
  if (overload == "aten::masked_select") {
    const auto [self, mask] = at::expand_outplace(arguments[0].toTensor(), arguments[1].toTensor());
    return {.outcome = Outcome::kKnown,
            .results = {meta_vector(count_true(*mask), self->scalar_type())}};
  }
  if (overload == "aten::equal") {  // Programs use it to check that copies agree.
    const bool alike = arguments[0].toTensor().sizes() == arguments[1].toTensor().sizes();
    return {.outcome = Outcome::kKnown, .results = {alike}};
  }
  if (op.info.host_wait == rules::HostWait::kAlways || op.info.has_other_strides_on_meta()) {
    return {};
  }
  Stack rewritten;
  if (op.info.host_wait == rules::HostWait::kForMasks) {
    rewritten = arguments.vec();
    rewritten[1] = without_masks(arguments[1]);
    arguments = rewritten;
  }
  // The vendor's ops infer in C++, and another library may redefine its own.
  if (!overload.starts_with("aten::")) {
    return ask_meta_kernel(op, arguments, must_succeed);
  }
  thread_local std::unordered_map<std::string, Inference> kept;
  const ShapeKey key(op, arguments);
  if (const auto found = kept.find(key.bytes()); found != kept.end()) {
    return found->second;
  }
  Inference inference = ask_meta_kernel(op, arguments, must_succeed);
  if (kept.size() == kMostKept) {
    kept.clear();
  }
  kept.emplace(key.bytes(), inference);
  return inference;
}

std::vector<at::Tensor> tensors_that_decide_the_shape(const rules::OpInfo& op, Values arguments) {
  using rules::HostWait;
  std::vector<at::Tensor> deciding;
  const auto add = [&](const at::Tensor& tensor) { deciding.push_back(tensor); };
  if (op.overload == "aten::masked_select") {
    for_each_tensor(arguments[1], add);
  } else if (op.host_wait == HostWait::kAlways ||
             (op.host_wait == HostWait::kWithoutOutputSize && arguments.back().isNone())) {
    std::ranges::for_each(arguments, [&](const auto& each) { for_each_tensor(each, add); });
  } else if (op.host_wait == HostWait::kForMasks && std::string_view(op.name) == "aten::index") {
    for_each_tensor(arguments[1], add);
    std::erase_if(deciding, [](const at::Tensor& index) { return !rules::is_mask(index); });
  }
  return deciding;
}

void for_each_tensor(const c10::IValue& value, c10::function_ref<void(const at::Tensor&)> visit) {
  for (const c10::IValue& each : value.isList() ? value.toListRef() : Values(value)) {
    if (each.isTensor() && each.toTensor().defined()) {
      visit(each.toTensor());
    }
  }
}

}  // namespace foothill::execute::dry
