#include "execute/operator.h"

#include <vector>

#include "execute/executor.h"
#include "execute/indexed_access.h"
#include "execute/op_call.h"
#include "rules/formats.h"
#include "runtime/base/context.h"
#include "runtime/findings/allowances.h"
#include "runtime/findings/limits.h"
#include "runtime/numerics/determinism.h"
#include "runtime/streams/submit.h"

namespace foothill::execute {

void Operator::compute_into(Stack& arguments, std::span<const at::Tensor> outputs,
                            Numerics numerics) const {
  compute(arguments, numerics);
  if (outputs.empty()) {
    return;
  }
  std::size_t index = 0;
  for (const c10::IValue& result : arguments) {
    map_tensors(result, [&](const at::Tensor& value) {
      const at::Tensor output = index < outputs.size() ? outputs[index++] : at::Tensor();
      // Some kernels leave out a result that their backward does not need, on one device or
      // another.
      if (output.defined() && value.defined() && output.numel() > 0 && value.numel() > 0) {
        TORCH_CHECK(output.sizes() == value.sizes(), "foothill: cannot replay ", info.name,
                    ": its meta kernel promised a result of shape ", output.sizes(),
                    ", and the CPU's gave ", value.sizes());
        output.copy_(value);
      }
      return value;
    });
  }
}

void run(const OperatorPtr& op, Stack& stack) {
  const rules::OpInfo& info = op->info;
  if (executor().run_on_card(info.schema, stack)) {
    return;
  }
  const std::span<c10::IValue> values = std::span(stack).last(info.arguments.size());
  const c10::ArrayRef<c10::IValue> arguments(values.data(), values.size());
  if (info.record.adjustment != nullptr && rules::gives_card_results()) {
    info.record.adjustment(values);
  }
  const rules::formats::Labels labels = rules::formats::labels_of_results(info, arguments);
  c10::SmallVector<c10::IValue, 6> originals;  // The call only borrows its tensors.
  OpCall call(*op);
  for (std::size_t index = 0; index < values.size(); ++index) {
    if (info.arguments[index].kind == rules::OpInfo::Argument::Kind::kTensors) {
      const bool written = info.writes(index, arguments);
      originals.push_back(std::move(values[index]));
      values[index] = map_tensors(originals.back(), [&](const at::Tensor& tensor) {
        return call.argument(index, tensor, written);
      });
    }
  }
  for (c10::IValue& value : values) {
    if (value.isDevice() && value.toDevice().type() == runtime::kNpu) {
      call.default_to(value.toDevice());
      value = c10::Device(c10::kCPU);
    }
  }
  call.validate(arguments);
  if (info.is_indexed) {
    const bool deferred = runtime::is_deferred(call.stream());
    add_indexed_accesses(call.accesses(), info, arguments, /*indices_are_known=*/!deferred);
  }
  call.submit([&](const Executor& executor) { return executor.execute(call, op, stack); });
  rules::formats::label_results(info, labels, stack);
}

Numerics numerics_of(const rules::OpInfo& op) {
  // Not `gives_card_results`: the steps of a composite or a compiled op are widened too.
  return {.deterministic_level = deterministic_level_of(op),
          .as_on_card =
              op.has_conversions && runtime::limits::enforced() && !runtime::is_allowed(op.name)};
}

int deterministic_level_of(const rules::OpInfo& op) {
  return op.record.matmul == rules::Matmul::kNo ? 0 : runtime::deterministic_level();
}

c10::IValue map_tensors(const c10::IValue& value,
                        c10::function_ref<at::Tensor(const at::Tensor&)> change) {
  if (value.isTensor()) {
    return change(value.toTensor());
  }
  if (!value.isList()) {
    return value;
  }
  c10::impl::GenericList list(value.toList().elementType());
  list.reserve(value.toListRef().size());
  for (const c10::IValue& element : value.toListRef()) {
    list.push_back(map_tensors(element, change));
  }
  return list;
}

}  // namespace foothill::execute
