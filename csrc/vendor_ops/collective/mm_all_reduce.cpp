// Source: Ascend/op-plugin, docs/zh/custom_APIs/torch_npu/torch_npu-npu_mm_all_reduce_base.md.

#include "vendor_ops/collective/group.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"
#include "vendor_ops/framework/manual.h"

namespace foothill::vendor_ops {
namespace {

Shapes infer_mm_all_reduce(const Arguments& args) {
  require_rank(args, "x2", 2);
  Shape shape(args.tensor("x1"));
  require(args, shape.sizes.size() >= 2, "x1 should have at least two dimensions");
  shape.sizes.back() = args.tensor("x2").sym_size(1);
  return {shape};
}

/// Source: ops-transformer, mc2/matmul_all_reduce/op_host: op_api/matmul_all_reduce_util.cpp and
/// op_tiling/matmul_all_reduce_tiling.cpp.
void limit_mm_all_reduce(const Arguments& args) {
  manual_says(args, !runs_on({&chip::k910_93}), "this op is for the A2 series, and not for the A3");
  if (!runs_on({&chip::k910B})) {
    return;
  }
  const at::Tensor x1 = args.tensor("x1");
  limit_dtype(args, "bias", {x1.scalar_type()});
  limit_dtype(args, "x3", {x1.scalar_type()});
  limit(args, x1.dim() <= 3, "Expect x1 dim to be 2 or 3, but got x1 dim:[", x1.dim(), "].");
  limit(args, args.integer("comm_turn") == 0, "Expect commTurn to be 0.");
  const std::int64_t ranks = group_size(args);
  limit(args, is_power_of_two_up_to(ranks, 8), "Rank size ", ranks,
        " is not supported; A2 supports rank size 1,2,4,8.");
}

void validate_mm_all_reduce(Arguments& args) {
  const at::Tensor x1 = args.tensor("x1");
  const at::Tensor x2 = args.tensor("x2");
  for (const std::string_view name :
       {"antiquant_scale", "antiquant_offset", "dequant_scale", "pertoken_scale",
        "comm_quant_scale_1", "comm_quant_scale_2", "group_sizes", "y_dtype", "x1_dtype",
        "x2_dtype", "dequant_scale_dtype", "pertoken_scale_dtype"}) {
    not_implemented_if(args, !args[name].isNone(), c10::str("quantization (", name, ")"));
  }
  not_implemented_if(args, args.integer("comm_quant_mode") != 0, "quantization (comm_quant_mode)");
  not_implemented_if(args, x1.element_size() == 1 || x2.element_size() == 1,
                     "quantization (8-bit x1 or x2)");
  require(args, args.text("reduce_op") == "sum", "reduce_op should be sum, but got '",
          args.text("reduce_op"), "'");
  require(args, x1.size(-1) == x2.size(0),
          "K of x1 and x2 should be same, but they are x1_k: ", x1.size(-1),
          ", x2_k: ", x2.size(0));
  std::vector<std::int64_t> result = x1.sizes().vec();
  result.back() = x2.size(1);
  require_shape(args, "x3", result);
  require_shape(args, "bias", {x2.size(1)});
  require_dtype(args, "x2", {x1.scalar_type()});
  limit_dtype(args, "x1", {at::kHalf, at::kBFloat16});
  limit_mm_all_reduce(args);
}

Tensors mm_all_reduce(const Arguments& args) {
  const at::Tensor product = args.tensor("x1").matmul(args.tensor("x2")).contiguous();
  for (const at::Tensor& addend : {args.tensor("bias"), args.tensor("x3")}) {
    if (addend.defined()) {
      product.add_(addend);
    }
  }
  all_reduce(args, product);
  return {product};
}

void define_mm_all_reduce() {
  define({
      .schema = "npu_mm_all_reduce_base(Tensor x1, Tensor x2, str hcom, *, str reduce_op='sum', "
                "Tensor? bias=None, Tensor? antiquant_scale=None, Tensor? antiquant_offset=None, "
                "Tensor? x3=None, Tensor? dequant_scale=None, Tensor? pertoken_scale=None, "
                "Tensor? comm_quant_scale_1=None, Tensor? comm_quant_scale_2=None, "
                "int antiquant_group_size=0, int comm_turn=0, int[]? group_sizes=None, "
                "int? y_dtype=None, int? x1_dtype=None, int? x2_dtype=None, "
                "int? dequant_scale_dtype=None, int? pertoken_scale_dtype=None, "
                "int comm_quant_mode=0, str? comm_mode=None) -> Tensor",
      .doc = "`x1 @ x2 + bias + x3`, summed over the ranks of the group that `hcom` names.",
      .infer = infer_mm_all_reduce,
      .validate = validate_mm_all_reduce,
      .collective = mm_all_reduce,
  });
}

const Registration kMmAllReduce(define_mm_all_reduce);

}  // namespace
}  // namespace foothill::vendor_ops
