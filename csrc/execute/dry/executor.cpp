#include "execute/dry/executor.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "execute/access.h"
#include "execute/alias.h"
#include "execute/dry/choices.h"
#include "execute/dry/flops.h"
#include "execute/dry/shapes.h"
#include "execute/dry/task.h"
#include "execute/in_place.h"
#include "execute/op_call.h"
#include "runtime/base/immortal.h"
#include "runtime/dry/counts.h"
#include "runtime/dry/ledger.h"
#include "runtime/findings/journal.h"
#include "runtime/memory/allocator.h"

namespace foothill::execute::dry {
namespace {

namespace journal = runtime::journal;
namespace ledger = runtime::dry::ledger;

/// Up to this size, a call that its meta kernel refuses goes to the CPU's, which has the last word.
constexpr std::size_t kLargestSecondOpinion = std::size_t{1} << 30;

/// The in-place ops that do not read what they replace.
constexpr auto kFills = std::to_array<std::string_view>(
    {"aten::fill_", "aten::zero_", "aten::normal_", "aten::uniform_", "aten::bernoulli_",
     "aten::random_", "aten::exponential_"});

/// Adds the arguments that the call reads or updates.
void add_inputs(Task& task, const rules::OpInfo& op, Values arguments) {
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    if (op.arguments[index].kind != rules::OpInfo::Argument::Kind::kTensors ||
        op.arguments[index].is_out) {
      continue;
    }
    const bool written = op.writes(index, arguments);
    for_each_tensor(arguments[index], [&](const at::Tensor& tensor) {
      if (!written) {
        task.reads(tensor);
      } else if (std::ranges::count(kFills, op.name) == 0) {
        task.updates(tensor);
      } else {
        task.overwrites(tensor);
      }
    });
  }
}

void for_each_out(const rules::OpInfo& op, Values arguments,
                  c10::function_ref<void(const at::Tensor&)> visit) {
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    if (op.arguments[index].is_out) {
      for_each_tensor(arguments[index], visit);
    }
  }
}

void note_parameters(const AliasSet& aliases) {
  for (const AliasSet::Entry& entry : aliases.entries()) {
    if (entry.tensor->requires_grad()) {
      const at::Tensor tensor = entry.device_tensor();
      if ((tensor.is_view() ? tensor._base() : tensor).is_leaf()) {
        ledger::note_leaf(tensor.storage().data());
      }
    }
  }
}

/// One call of an op in a dry run.
class DryCall {
 public:
  DryCall(OpCall& call, Stack& stack)
      : call_(call),
        op_(call.op().info),
        stack_(stack),
        first_(stack.size() - op_.arguments.size()),
        arguments_(stack.begin() + static_cast<std::ptrdiff_t>(first_), stack.end()) {}

  void run(c10::function_ref<void()> compute) {
    note_parameters(call_.aliases());
    add_inputs(task_, op_, arguments_);
    for_each_out(op_, arguments_, [&](const at::Tensor& out) { task_.involves(out); });
    note_dependence();
    const bool can_leave_out = infer_results();

    Task::Verdict verdict = task_.decide();
    if (!can_leave_out) {
      compute();
      verdict.computes = true;
      note_cost();
    } else if (verdict.computes && verdict.inputs.stand_in) {
      // A kernel may refuse a stand-in, as a matrix that has no inverse.
      verdict.computes = runtime::dry::attempt(compute);
    } else if (verdict.computes) {
      compute();
    }
    if (!verdict.computes) {
      allocate_results();
    }
    finish(verdict);
  }

 private:
  Values results() const { return Values(stack_).slice(first_); }

  bool makes_nothing() const {
    return std::ranges::all_of(op_.schema.returns(), &c10::Argument::alias_info) &&
           std::ranges::none_of(op_.arguments, &rules::OpInfo::Argument::is_out);
  }

  /// Whether the CPU's kernel would be given other dtypes, of which the report is told each time.
  bool is_converted() const {
    for (std::size_t index = 0; index < arguments_.size(); ++index) {
      const c10::IValue& value = arguments_[index];
      if (value.isTensor() && value.toTensor().defined() &&
          (op_.arguments[index].converts.from & rules::dtype_bit(value.toTensor().scalar_type())) !=
              0) {
        return true;
      }
    }
    return false;
  }

  /// Returns whether enough is known to leave the work out.
  bool infer_results() {
    if (op_.schema.returns().empty()) {
      return true;
    }
    if ((is_converted() && task_.decide().computes) ||
        op_.overload == "aten::_local_scalar_dense") {
      return false;
    }
    Inference inference = infer(call_.op(), arguments_, task_.bytes() > kLargestSecondOpinion);
    inferred_ = std::move(inference.results);
    for (const c10::IValue& result : inferred_) {
      for_each_tensor(result, [&](const at::Tensor& like) { task_.involves(like); });
    }
    return inference.outcome == Inference::Outcome::kKnown ||
           (inference.outcome == Inference::Outcome::kNoMetaKernel && makes_nothing());
  }

  void note_dependence() const {
    const auto is_stand_in = [](const at::Tensor& tensor) {
      return runtime::dry::contents_of(tensor.storage().data()).stand_in;
    };
    const std::vector<at::Tensor> deciding = tensors_that_decide_the_shape(op_, arguments_);
    const bool is_left_out = op_.overload == "aten::equal" && task_.has_large();
    if (!is_left_out && std::ranges::none_of(deciding, is_stand_in)) {
      return;
    }
    const auto& returns = op_.schema.returns();
    if (!returns.empty() && returns.front().type()->kind() == c10::TypeKind::TensorType) {
      journal::note(journal::Kind::kUncomputed, op_.name,
                    "A shape followed from values that were not computed.");
    } else {
      note_read(op_.name);
    }
  }

  void note_cost() const {
    if (task_.has_large()) {
      journal::note(journal::Kind::kComputedInFull, op_.name,
                    c10::str("Only its kernel knows its shapes. It ran on ",
                             torch_adapter::format_size(task_.bytes()), " of tensors."));
    }
  }

  /// The device tensor of a written argument, with the shape that the op gives it.
  at::Tensor shaped_argument(const at::Tensor& alias, const at::Tensor& like) {
    const auto entries = call_.aliases().entries();
    const auto* const entry = std::ranges::find_if(
        entries, [&](const AliasSet::Entry& each) { return each.alias.is_same(alias); });
    at::Tensor tensor = entry->device_tensor();
    if (like.defined() && like.sizes() != tensor.sizes()) {
      const std::size_t bytes = span_bytes(like) + (tensor.storage_offset() * tensor.itemsize());
      c10::StorageImpl& storage = *tensor.storage().unsafeGetStorageImpl();
      if (bytes > storage.nbytes()) {
        TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
        storage.set_data_ptr(runtime::allocate(bytes, call_.stream()));
        storage.set_nbytes(bytes);
      }
      entry->tensor->set_sizes_and_strides(like.sizes(), like.strides());
      add_access(call_.revealed(), tensor, /*write=*/true);
    }
    return tensor;
  }

  void allocate_results() {
    stack_.resize(first_);
    if (op_.generator) {  // The generator moves on as it would have.
      const runtime::RandomDraw draw(arguments_[*op_.generator].toOptional<at::Generator>(),
                                     call_.stream());
    }
    const auto& returns = op_.schema.returns();
    for (std::size_t index = 0; index < returns.size(); ++index) {
      const c10::AliasInfo* const alias = returns[index].alias_info();
      if (alias == nullptr) {
        stack_.push_back(map_tensors(inferred_[index], [&](const at::Tensor& like) {
          return like.defined() ? allocate_result(call_, like) : like;
        }));
        continue;
      }
      const std::size_t place = returned_argument(op_.schema, *alias);
      const bool is_resized = op_.arguments.at(place).is_out && inferred_[index].isTensor();
      arguments_[place] = map_tensors(arguments_[place], [&](const at::Tensor& tensor) {
        return shaped_argument(tensor, is_resized ? inferred_[index].toTensor() : at::Tensor());
      });
      stack_.push_back(arguments_[place]);
    }
  }

  void finish(Task::Verdict verdict) {
    for_each_out(op_, arguments_, [&](const at::Tensor& out) { task_.overwrites(out); });
    const auto& returns = op_.schema.returns();
    for (std::size_t index = 0; index < returns.size(); ++index) {
      if (returns[index].alias_info() == nullptr) {
        for_each_tensor(results()[index], [&](const at::Tensor& result) {
          task_.overwrites(result);
          ledger::note_result(result.storage().data());
        });
      }
    }
    task_.finish(verdict);
    if (!verdict.computes || verdict.inputs.stand_in) {
      make_up_choices(op_, arguments_, results(), verdict.computes);
    }
    if (const double flops = flops_of(op_, arguments_, results()); flops > 0) {
      runtime::dry::count_flops(flops);
    }
  }

  OpCall& call_;
  const rules::OpInfo& op_;
  Stack& stack_;
  std::size_t first_;
  Stack arguments_;
  Stack inferred_;
  Task task_;
};

class DryExecutor final : public InPlace {
 public:
  runtime::NodePtr execute(OpCall& call, const OperatorPtr& op, Stack& stack) const override {
    DryCall(call, stack).run([&] { InPlace::execute(call, op, stack); });
    return nullptr;
  }
};

}  // namespace

const Executor& executor() {
  static const auto& instance = runtime::immortal<DryExecutor>();
  return instance;
}

void replay(const OpNode& node, c10::function_ref<void()> compute) {
  const rules::OpInfo& op = node.op->info;
  Task task;
  add_inputs(task, op, node.arguments);
  Stack results(node.outputs.begin(), node.outputs.end());
  std::erase_if(results, [](const c10::IValue& each) { return !each.toTensor().defined(); });
  for_each_out(op, node.arguments, [&](const at::Tensor& out) { results.emplace_back(out); });
  for (const c10::IValue& result : results) {
    task.overwrites(result.toTensor());
  }
  const Task::Verdict verdict = task.run(compute);
  if (!verdict.computes || verdict.inputs.stand_in) {
    make_up_choices(op, node.arguments, results, verdict.computes);
  }
  runtime::dry::count_flops(flops_of(op, node.arguments, results));
}

}  // namespace foothill::execute::dry
