// Products of float8 matrices. The CPU has no grouped one, and takes fewer forms of scales than a
// card, which goes by their shapes and ignores a v2's recipes. rules/float8_product.h has the
// checks.

#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include "aten/overrides/override.h"
#include "aten/register.h"
#include "execute/operator.h"
#include "rules/float8_product.h"
#include "rules/scaled_operands.h"
#include "rules/table.h"

namespace foothill::aten {
namespace {

using at::Tensor;

struct Operands {
  Operands(const c10::FunctionSchema& schema, const Stack& stack) {
    const rules::NamedArguments call{schema, torch::jit::last(stack, schema.arguments().size())};
    const auto given = [&](std::string_view name) {
      return schema.argumentIndexWithName(name) ? rules::first_tensor(call[name]) : Tensor();
    };
    a = given("self");
    b = given("mat2");
    scale_a = given("scale_a");
    scale_b = given("scale_b");
    bias = given("bias");
    ends = given("offs");
    dtype = call["out_dtype"].toOptional<at::ScalarType>().value_or(at::kBFloat16);
    TORCH_CHECK_NOT_IMPLEMENTED(
        (a.dim() == 2 || a.dim() == 3) && b.dim() == (ends.defined() ? a.dim() + 1 : a.dim()) &&
            b.dim() <= 3 && scale_a.defined() && scale_b.defined(),
        "foothill: ", schema.name(), " takes two matrices, two stacks of them, or a matrix, a ",
        "stack and offs, each with a scale, but got the shapes ", a.sizes(), " and ", b.sizes());
  }

  std::vector<std::int64_t> result_sizes() const {
    std::vector<std::int64_t> sizes = a.sizes().vec();
    sizes.back() = b.size(-1);
    return sizes;
  }

  Tensor a, b, scale_a, scale_b, bias, ends;
  at::ScalarType dtype;
};

/// Rows beyond the last group give zeros.
Tensor grouped_product(const Operands& in) {
  const Tensor result = in.a.new_zeros(in.result_sizes(), at::kFloat);
  // One weight's MX scales may come without the axis of the groups.
  const Tensor scales = in.scale_b.dim() == 3 ? in.scale_b.unsqueeze(0) : in.scale_b;
  TORCH_CHECK(!in.ends.defined() || in.ends.numel() == in.b.size(0),
              "offs should have an entry for each of the ", in.b.size(0), " matrices of mat2");
  std::int64_t first = 0;
  for (std::int64_t group = 0; group < in.b.size(0); ++group) {
    const std::int64_t end = in.ends.defined() ? in.ends[group].item<std::int64_t>() : 0;
    TORCH_CHECK(first <= end && end <= in.a.size(0), "offs should rise to at most ", in.a.size(0));
    const auto part = [&](const Tensor& all) {
      return in.ends.defined() ? all.slice(0, first, end) : all[group];
    };
    part(result).copy_(
        rules::scaled_product(part(in.a), part(in.scale_a), in.b[group], scales[group]));
    first = end;
  }
  return result;
}

class ScaledMatmul final : public execute::Operator {
 public:
  using Operator::Operator;

  void compute(Stack& stack, execute::Numerics /*numerics*/) const override {
    const Operands in(info.schema, stack);
    const Tensor product = in.b.dim() == 3
                               ? grouped_product(in)
                               : rules::scaled_product(in.a, in.scale_a, in.b, in.scale_b);
    torch::jit::drop(stack, info.schema.arguments().size());
    stack.emplace_back((in.bias.defined() ? product.add_(in.bias) : product).to(in.dtype));
  }

  Stack infer(const Stack& arguments, execute::Numerics /*numerics*/) const override {
    const Operands in(info.schema, arguments);
    return {Tensor(at::detail::empty_meta(in.result_sizes(), in.dtype))};
  }
};

void run_grouped(const c10::OperatorHandle& op, Stack* stack) {
  execute::run(std::make_shared<ScaledMatmul>(rules::OpInfo(op)), *stack);
}

std::optional<Stack> run_as_on_card(const OverriddenCall& call) {
  // Without `out_dtype`, what a card gives is not known.
  if (call["out_dtype"].isNone() || !c10::isFloat8Type(call.tensor("self").scalar_type()) ||
      c10::isFloat8Type(call["out_dtype"].toScalarType())) {
    return std::nullopt;
  }
  Stack stack = call.arguments.vec();
  execute::run(std::make_shared<ScaledMatmul>(call.op), stack);
  return stack;
}

}  // namespace

void register_scaled_matmul(torch::Library& library) {
  register_device_override(library, "_scaled_mm _scaled_mm_v2", run_as_on_card);
  for (const char* name : {"_scaled_grouped_mm", "_scaled_grouped_mm_v2"}) {
    if (rules::find_aten_op(name)) {
      library.impl(name, torch::CppFunction::makeFromBoxedFunction<&run_grouped>());
    }
  }
}

}  // namespace foothill::aten
