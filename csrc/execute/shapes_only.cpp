#include "execute/shapes_only.h"

#include <algorithm>
#include <utility>

#include "execute/access.h"
#include "execute/alias.h"
#include "execute/dry/executor.h"
#include "execute/in_place.h"
#include "execute/indexed_access.h"
#include "execute/op_call.h"
#include "runtime/base/immortal.h"
#include "runtime/dry/mode.h"
#include "runtime/memory/allocator.h"
#include "runtime/memory/lending.h"

namespace foothill::execute {

at::Tensor allocate_result(OpCall& call, const at::Tensor& like) {
  const std::size_t bytes = span_bytes(like);
  at::Tensor tensor =
      rebased(like,
              {c10::Storage::use_byte_size_t{}, bytes, runtime::allocate(bytes, call.stream()),
               &runtime::allocator(), /*resizable=*/true},
              0);
  add_access(call.revealed(), tensor, /*write=*/true);
  return tensor;
}

std::size_t returned_argument(const c10::FunctionSchema& schema, const c10::AliasInfo& alias) {
  const auto found = std::ranges::find_if(schema.arguments(), [&](const c10::Argument& argument) {
    return argument.alias_info() != nullptr && *argument.alias_info() == alias;
  });
  return found - schema.arguments().begin();
}

namespace {

class ShapesOnly final : public InPlace {
 public:
  runtime::NodePtr execute(OpCall& call, const OperatorPtr& op, Stack& stack) const override {
    const rules::OpInfo& info = op->info;
    auto node = std::make_unique<OpNode>();
    node->op = op;
    node->numerics = numerics_of(info);
    node->arguments = torch::jit::pop(stack, info.arguments.size());
    const std::size_t first = stack.size();
    {
      const KernelScope scope;
      copy_host_tensors(call, node->arguments);
      push_results(call, *node, stack);
    }
    if (info.generator) {
      node->random.emplace(node->arguments[*info.generator].toOptional<at::Generator>(),
                           call.stream());
    }
    call.aliases().follow_resizes(call.stream(), call.revealed());
    adopt_results(call, stack, first);
    return node;
  }

 private:
  /// A scalar on the host is kept by its value.
  static void copy_host_tensors(OpCall& call, Stack& arguments) {
    for (c10::IValue& value : arguments) {
      value = map_tensors(value, [&](const at::Tensor& tensor) {
        const bool as_it_is = !tensor.defined() || call.aliases().contains(tensor) ||
                              tensor.unsafeGetTensorImpl()->is_wrapped_number();
        return as_it_is ? tensor : tensor.clone();
      });
    }
  }

  static void push_results(OpCall& call, OpNode& node, Stack& stack) {
    const c10::FunctionSchema& schema = node.op->info.schema;
    const bool makes_results = !std::ranges::all_of(schema.returns(), &c10::Argument::alias_info);
    const bool has_outs = std::ranges::any_of(schema.arguments(), &c10::Argument::is_out);
    const Stack inferred =
        makes_results || has_outs ? node.op->infer(node.arguments, node.numerics) : Stack();
    for (std::size_t index = 0; index < schema.returns().size(); ++index) {
      if (const c10::AliasInfo* alias = schema.returns()[index].alias_info()) {
        stack.push_back(node.arguments.at(returned_argument(schema, *alias)));
        node.outputs.emplace_back();
        continue;
      }
      stack.push_back(map_tensors(inferred[index], [&](const at::Tensor& like) {
        const at::Tensor result = like.defined() ? allocate_result(call, like) : like;
        node.outputs.push_back(like.defined() ? by_address(result, c10::kCPU) : like);
        return result;
      }));
    }
    if (!makes_results) {
      node.outputs.clear();
    }
  }
};

}  // namespace

void OpNode::run(c10::Stream stream) const {
  const KernelScope scope;
  const runtime::Lending lending(stream);
  Stack stack = arguments;
  if (const auto place = op->info.generator; place && random) {
    stack[*place] = random->host_generator();
  }
  const auto compute = [&] { op->compute_into(stack, outputs, numerics); };
  runtime::dry::is_on() ? dry::replay(*this, compute) : compute();
}

void OpNode::add_indexed_accesses(runtime::Accesses& accesses) const {
  execute::add_indexed_accesses(accesses, op->info, arguments, /*indices_are_known=*/true);
}

const Executor& shapes_only() {
  static const auto& instance = runtime::immortal<ShapesOnly>();
  return instance;
}

}  // namespace foothill::execute
