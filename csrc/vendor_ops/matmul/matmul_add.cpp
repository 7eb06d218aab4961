// Source: Ascend/op-plugin, op_plugin/ops/atb/LinearAtb.cpp.

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

void validate_matmul_add(Arguments& args) {
  require_rank(args, "x", 2);
  require_rank(args, "weight", 2);
  const at::Tensor x = args.tensor("x");
  const std::int64_t columns = args.tensor("weight").size(1);
  require_shape(args, "weight", {x.size(0), columns});
  require_shape(args, "C", {x.size(1), columns});
  check_halves(args, "x");
  require_dtype(args, "weight", {x.scalar_type()});
  require_dtype(args, "C", {at::kFloat});
}

void define_matmul_add() {
  define({
      .schema = "_npu_matmul_add_fp32(Tensor x, Tensor weight, Tensor(a!) C) -> ()",
      .doc = "Adds `x.T @ weight` to `C`, which is float32.",
      .chips = a2_and_later(),
      .validate = validate_matmul_add,
      .compute = [](const Arguments& args) -> Tensors {
        args.tensor("C").addmm_(args.tensor("x").to(at::kFloat).t(),
                                args.tensor("weight").to(at::kFloat));
        return {};
      },
  });
}

const Registration kMatmulAdd(define_matmul_add);

}  // namespace
}  // namespace foothill::vendor_ops
