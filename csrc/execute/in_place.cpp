#include "execute/in_place.h"

#include <ATen/ops/copy_native.h>

#include <optional>
#include <utility>

#include "execute/alias.h"
#include "execute/op_call.h"
#include "execute/spare_aliases.h"
#include "rules/saturation.h"
#include "runtime/memory/lending.h"
#include "runtime/numerics/generator.h"

namespace foothill::execute {
namespace {

/// Results are moved, not copied: only a tensor with one owner can be adopted in place.
void adopt_all(OpCall& call, c10::IValue& value) {
  if (value.isTensor()) {
    value = call.adopt(std::move(value).toTensor());
  } else if (value.isList()) {
    c10::impl::GenericList list = value.toList();
    for (std::size_t index = 0; index < list.size(); ++index) {
      c10::IValue element = list.extract(index);
      adopt_all(call, element);
      list.set(index, std::move(element));
    }
  }
}

void run_kernel(OpCall& call, c10::function_ref<void()> kernel) {
  const c10::Stream stream = call.stream();
  {
    const KernelScope scope;
    const runtime::Lending lending(call.op().is_foreign ? std::nullopt : std::optional(stream));
    kernel();
  }
  call.aliases().follow_resizes(stream, call.revealed());
}

}  // namespace

at::Tensor InPlace::make_alias(const at::Tensor& tensor, bool may_escape) const {
  if (!may_escape) {
    return spare_aliases::take(tensor);
  }
  return rebased(tensor, host_storage(*tensor.storage().unsafeGetStorageImpl(), /*owning=*/true),
                 tensor.storage_offset());
}

runtime::NodePtr InPlace::execute(OpCall& call, const OperatorPtr& op, Stack& stack) const {
  const std::size_t first = stack.size() - op->info.arguments.size();
  run_kernel(call, [&] { compute_now(call, stack); });
  adopt_results(call, stack, first);
  return nullptr;
}

void InPlace::convert(const at::Tensor& to, const at::Tensor& from, c10::Stream /*stream*/) const {
  AliasSet aliases(/*may_escape=*/false);
  at::Tensor host_to = to.is_cpu() ? to : aliases.alias(to, /*written=*/true);
  const at::Tensor host_from = from.is_cpu() ? from : aliases.alias(from, /*written=*/false);
  const KernelScope scope;
  const bool may_overflow = rules::saturation::is_on() && !to.is_cpu() && !from.is_cpu() &&
                            to.dtype() != from.dtype() &&
                            rules::saturation::are_finite({host_from});
  at::native::copy_(host_to, host_from);
  if (may_overflow) {
    rules::saturation::saturate("aten::copy_", {host_to});
  }
}

void InPlace::submit(OpCall& call, c10::function_ref<void()> kernel,
                     c10::function_ref<void()> adopt) {
  call.submit([&](const Executor& /*executor*/) {
    run_kernel(call, kernel);
    adopt();
    return runtime::NodePtr();
  });
}

void compute_now(const OpCall& call, Stack& stack) {
  const rules::OpInfo& info = call.op().info;
  if (info.generator) {
    c10::IValue& value = torch::jit::peek(stack, *info.generator, info.arguments.size());
    value = runtime::RandomDraw(value.toOptional<at::Generator>(), call.stream()).host_generator();
  }
  call.op().compute(stack, numerics_of(info));
}

void adopt_results(OpCall& call, Stack& stack, std::size_t first) {
  for (std::size_t index = first; index < stack.size(); ++index) {
    adopt_all(call, stack[index]);
  }
}

}  // namespace foothill::execute
