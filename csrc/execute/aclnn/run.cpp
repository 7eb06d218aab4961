#include "execute/aclnn/run.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <map>
#include <string>
#include <vector>

#include "execute/aclnn/launch.h"
#include "execute/aclnn/table.h"
#include "runtime/base/immortal.h"

namespace foothill::execute::aclnn {
namespace {

using Index = std::map<std::string_view, std::vector<const Row*>>;

Index index_table() {
  Index index;
  for (const Row& row : table()) {
    for (const std::string_view overload : row.overloads) {
      index[overload].push_back(&row);
    }
  }
  return index;
}

}  // namespace

bool run(const c10::FunctionSchema& schema, torch::jit::Stack& stack) {
  static const Index& index = runtime::immortal<Index>(index_table());
  const auto found = index.find(c10::toString(schema.operator_name()));
  if (found == index.end()) {
    return false;
  }
  // The adapters call ops of their own, which are no business of autograd's or autocast's.
  const c10::impl::ExcludeDispatchKeyGuard below(
      c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset);
  const std::size_t count = schema.arguments().size();
  for (const Row* row : found->second) {
    Launch call(*row, schema, torch::jit::last(stack, count));
    if (call.fits() && row->adapter(call)) {
      torch::jit::drop(stack, count);
      std::ranges::move(call.results(), std::back_inserter(stack));
      return true;
    }
  }
  return false;
}

bool copy(const at::Tensor& to, const at::Tensor& from) {
  static const c10::OperatorHandle op =
      c10::Dispatcher::singleton().findSchemaOrThrow("aten::copy_", "");
  torch::jit::Stack stack = {to, from, false};
  return run(op.schema(), stack);
}

}  // namespace foothill::execute::aclnn
