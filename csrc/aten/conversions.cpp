#include "aten/conversions.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "rules/native_ops.h"

namespace foothill::aten {
namespace {

using torch::jit::Stack;

/// The most elements that an in-place pointwise op widens at a time.
constexpr std::int64_t kChunkElements = 1024L * 1024;

bool is_tensor(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().defined();
}

/// One call, and the dtypes that its record asks for.
class Converter {
 public:
  Converter(const rules::OpInfo& op, c10::ArrayRef<c10::IValue> arguments)
      : op_(op), given_(arguments.vec()), half_(half_to_widen()) {
    if (const auto place = op.schema.argumentIndexWithName("dtype");
        place && !given_[*place].isNone()) {
      dtype_place_ = place;
    }
    for (std::size_t index = 0; index < given_.size(); ++index) {
      types_.push_back(is_tensor(given_[index]) ? kernel_type(index) : std::nullopt);
    }
  }

  bool changes_anything() const {
    return std::ranges::any_of(types_, [](const auto& type) { return type.has_value(); });
  }

  Stack run(c10::function_ref<void(Stack&)> kernel) const {
    const std::int64_t rows = chunk_rows();
    if (rows == 0) {
      return run_on(given_, kernel);
    }
    for (std::int64_t top = 0; top < given_[0].toTensor().size(0); top += rows) {
      Stack chunk = given_;
      for (c10::IValue& value : chunk) {
        if (is_tensor(value) && value.toTensor().dim() > 0) {
          value = value.toTensor().slice(0, top, top + rows);
        }
      }
      run_on(chunk, kernel);
    }
    return {given_[0]};
  }

 private:
  /// The half-precision type of a call that is to be computed in float32.
  std::optional<at::ScalarType> half_to_widen() const {
    // As in type promotion, a tensor without dimensions counts only if all are like that.
    rules::Dtypes with_dims = 0;
    rules::Dtypes without_dims = 0;
    for (std::size_t index = 0; index < given_.size(); ++index) {
      if (is_tensor(given_[index]) && !op_.arguments[index].is_out) {
        const at::Tensor& tensor = given_[index].toTensor();
        if (tensor.is_complex() ||
            (tensor.is_floating_point() && !tensor.unsafeGetTensorImpl()->is_wrapped_number())) {
          (tensor.dim() > 0 || tensor.is_complex() ? with_dims : without_dims) |=
              rules::dtype_bit(tensor.scalar_type());
        }
      }
    }
    const rules::Widening& widening = op_.record.widening;
    const rules::Dtypes found = with_dims != 0 ? with_dims : without_dims;
    for (const at::ScalarType half : {at::kHalf, at::kBFloat16}) {
      const rules::Dtypes bit = rules::dtype_bit(half) & widening.dtypes;
      const bool mixed = found == (bit | rules::kF32) && (widening.beside_float32 & bit) != 0;
      if (bit != 0 && (mixed || found == bit) &&
          (widening.condition == nullptr || widening.condition({op_.schema, given_}))) {
        if (mixed && widening.mixing_is_not_portable) {
          rules::note_not_portable(
              op_.name, c10::str(c10::getDtypeNames(half).first, " together with float32"));
        }
        return half;
      }
    }
    return std::nullopt;
  }

  /// The dtype that the kernel gets for a tensor argument, if it is not its own.
  std::optional<at::ScalarType> kernel_type(std::size_t index) const {
    const rules::OpInfo::Argument& argument = op_.arguments[index];
    const at::ScalarType type = given_[index].toTensor().scalar_type();
    // With `dtype=`, the CPU's kernel converts its input itself.
    if ((argument.converts.from & rules::dtype_bit(type)) != 0 && !dtype_place_) {
      rules::note_not_portable(op_.name,
                               c10::str(c10::getDtypeNames(type).first, " for ", argument.name));
      return argument.converts.to;
    }
    if (argument.is_out && types_[0] && type == given_[0].toTensor().scalar_type()) {
      return types_[0];
    }
    return type == half_ ? std::optional(at::kFloat) : std::nullopt;
  }

  /// The dtype of result `index`, if it is not the one that the kernel gave.
  std::optional<at::ScalarType> result_type(std::size_t index, at::ScalarType computed) const {
    if (dtype_place_) {
      return given_[*dtype_place_].toScalarType();
    }
    if (op_.record.results_like.empty()) {
      return computed == at::kFloat ? half_ : std::nullopt;
    }
    const std::string_view name = rules::words_of(op_.record.results_like).at(index);
    if (name == "*") {
      const auto is_float32 = [](const c10::IValue& value) {
        return is_tensor(value) && value.toTensor().scalar_type() == at::kFloat;
      };
      return std::ranges::any_of(given_, is_float32) ? std::nullopt : half_;
    }
    const auto place = op_.schema.argumentIndexWithName(name);
    return place && is_tensor(given_[*place])
               ? std::optional(given_[*place].toTensor().scalar_type())
               : std::nullopt;
  }

  /// How many rows of a large tensor an in-place pointwise op, such as an optimizer's, takes at a
  /// time. It is 0 for a call that is made whole.
  std::int64_t chunk_rows() const {
    if (!op_.is_pointwise || !op_.arguments[0].may_be_written) {
      return 0;
    }
    const at::Tensor& self = given_[0].toTensor();
    const bool alike = std::ranges::all_of(given_, [&](const c10::IValue& value) {
      return !is_tensor(value) || value.toTensor().dim() == 0 ||
             value.toTensor().sizes() == self.sizes();
    });
    return alike && self.numel() > kChunkElements
               ? std::max<std::int64_t>(1, kChunkElements / (self.numel() / self.size(0)))
               : 0;
  }

  Stack run_on(const Stack& arguments, c10::function_ref<void(Stack&)> kernel) const {
    Stack converted = arguments;
    for (std::size_t index = 0; index < converted.size(); ++index) {
      if (const auto type = types_[index]) {
        converted[index] = arguments[index].toTensor().to(*type);
      }
    }
    if (dtype_place_ && converted[*dtype_place_].toScalarType() == half_) {
      converted[*dtype_place_] = at::kFloat;
    }
    Stack results = converted;
    kernel(results);

    for (std::size_t index = 0; index < converted.size(); ++index) {
      if (types_[index] && op_.writes(index, arguments)) {
        const at::Tensor& target = arguments[index].toTensor();
        const at::Tensor& value = converted[index].toTensor();
        (target.sizes() == value.sizes() ? target : target.resize_(value.sizes())).copy_(value);
      }
    }
    for (std::size_t index = 0; index < results.size(); ++index) {
      if (!is_tensor(results[index])) {
        continue;
      }
      const at::Tensor result = results[index].toTensor();
      const auto same = std::ranges::find_if(converted, [&](const c10::IValue& argument) {
        return argument.isTensor() && argument.toTensor().is_same(result);
      });
      if (same != converted.end() && op_.schema.returns()[index].alias_info() != nullptr) {
        results[index] = arguments[same - converted.begin()];
      } else if (const auto type = result_type(index, result.scalar_type())) {
        results[index] = result.to(*type);
      }
    }
    return results;
  }

  const rules::OpInfo& op_;
  Stack given_;
  std::optional<at::ScalarType> half_;
  /// The place of a `dtype` argument that is given.
  std::optional<std::size_t> dtype_place_;
  c10::SmallVector<std::optional<at::ScalarType>, 8> types_;
};

}  // namespace

bool may_convert(const rules::OpInfo& op, c10::ArrayRef<c10::IValue> arguments) {
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    if (is_tensor(arguments[index]) &&
        op.may_convert(index, arguments[index].toTensor().scalar_type())) {
      return true;
    }
  }
  return false;
}

void call_converted(const rules::OpInfo& op, Stack& stack, c10::function_ref<void(Stack&)> cpu) {
  const auto kernel = [&](Stack& values) {
    op.host_kernel != nullptr ? op.host_kernel(values, cpu) : cpu(values);
  };
  const c10::ArrayRef<c10::IValue> arguments = torch::jit::last(stack, op.arguments.size());
  if (may_convert(op, arguments)) {
    if (const Converter converter(op, arguments); converter.changes_anything()) {
      Stack results = converter.run(kernel);
      torch::jit::drop(stack, op.arguments.size());
      std::ranges::move(results, std::back_inserter(stack));
      return;
    }
  }
  kernel(stack);
}

}  // namespace foothill::aten
