// What Python can read of the definitions of the vendor's ops.

#include <torch/csrc/jit/python/pybind_utils.h>

#include <algorithm>

#include "bindings/bindings.h"
#include "rules/op_info.h"
#include "vendor_ops/framework/registry.h"

namespace foothill::bindings {
namespace {

using vendor_ops::RegisteredOp;

c10::OperatorHandle handle_of(const c10::OperatorName& name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name.name.c_str(),
                                                        name.overload_name.c_str());
}

/// The fields of `foothill.ops.definitions.Definition`.
pybind11::dict describe_op(const RegisteredOp& op) {
  const vendor_ops::Definition& definition = op.definition;
  std::vector<std::string_view> chips(definition.chips.size());
  std::ranges::transform(definition.chips, chips.begin(), &chip::Family::name);
  std::vector<std::string> writes;
  const rules::OpInfo info(handle_of(op.name), op.name, definition.accesses);
  for (const rules::OpInfo::Argument& argument : info.arguments) {
    if (argument.may_be_written) {
      writes.push_back(argument.name);
    }
  }
  pybind11::dict fields;
  fields["name"] = op.name.name.substr(op.name.name.rfind(':') + 1);
  fields["overload"] = op.name.overload_name;
  fields["kernel"] = op.has_kernels() ? c10::toString(op.kernel_name) : "";
  fields["doc"] = definition.doc;
  fields["chips"] = chips;
  fields["writes"] = writes;
  fields["gradients"] = definition.derivative.value_or(vendor_ops::Derivative()).inputs;
  fields["has_collective"] = definition.collective != nullptr;
  fields["has_sharding"] = definition.sharding != nullptr;
  fields["is_private"] = definition.is_private;
  return fields;
}

pybind11::list describe_ops() {
  pybind11::list all;
  for (const RegisteredOp& op : vendor_ops::registered_ops()) {
    all.append(describe_op(op));
  }
  return all;
}

pybind11::list shardings_of(const std::string& name, const std::string& overload,
                            const pybind11::tuple& args, const pybind11::dict& kwargs) {
  const auto& ops = vendor_ops::registered_ops();
  const auto op =
      std::ranges::find(ops, c10::OperatorName("npu::" + name, overload), &RegisteredOp::name);
  TORCH_CHECK_VALUE(op != ops.end(), name, " is not one of the vendor's ops");
  pybind11::list all;
  if (op->definition.sharding == nullptr) {
    return all;
  }
  const c10::FunctionSchema& schema = handle_of(op->name).schema();
  torch::jit::Stack values = torch::jit::createStackForSchema(
      schema, args, pybind11::reinterpret_borrow<pybind11::kwargs>(kwargs), std::nullopt);
  for (const vendor_ops::Sharding& each : op->definition.sharding({schema, values})) {
    all.append(pybind11::make_tuple(each.arguments, each.results));
  }
  return all;
}

}  // namespace

void bind_vendor_ops(pybind11::module_& module) {
  define(module, "vendor_ops", &describe_ops);
  define(module, "vendor_op_shardings", &shardings_of);
}

}  // namespace foothill::bindings
