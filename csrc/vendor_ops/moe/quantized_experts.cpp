// Grouped products of int8 that have the step before or after them fused in.
// Sources: Ascend/op-plugin, docs/zh/custom_APIs/torch_npu/
// torch_npu-npu_grouped_matmul_swiglu_quant_v2.md, and op_plugin/ops/opapi/
// QuantGroupedMatmulDequantNpuOpApi.cpp; hicann/ops-nn, matmul/quant_matmul_dequant.

#include <ATen/ops/silu.h>

#include <array>

#include "rules/formats.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/matmul/product.h"
#include "vendor_ops/moe/groups.h"
#include "vendor_ops/moe/small_experts.h"
#include "vendor_ops/quant/quantization.h"

namespace foothill::vendor_ops {
namespace {

/// Each expert's rows of `all.x` times its weight. The weights, scales and biases of `all` are
/// stacked. Rows beyond the last group give zeros.
at::Tensor experts_product(const Arguments& args, const Product& all, std::int64_t list_type) {
  const at::Tensor result =
      all.x.new_zeros({all.x.size(0), unpacked_columns(all.weight).expect_int()}, at::kFloat);
  std::int64_t first = 0;
  std::int64_t expert = 0;
  for (const std::int64_t rows : group_sizes(args, list_type, all.x.size(0))) {
    const Product one{.x = all.x.narrow(0, first, rows),
                      .weight = all.weight[expert],
                      .bias = all.bias.defined() ? all.bias[expert] : all.bias,
                      .scale = all.scale[expert],
                      .token_scale = all.token_scale.narrow(0, first, rows)};
    result.narrow(0, first, rows).copy_(one.compute(args, at::kFloat));
    first += rows;
    ++expert;
  }
  return result;
}

void validate_experts_product(const Arguments& args, const Product& all) {
  require(args, all.weight.dim() == 3 && all.has_matching_depth(), "x of shape ", all.x.sizes(),
          " cannot be multiplied by a stack of weights of shape ", all.weight.sizes());
  const std::int64_t experts = all.weight.size(0);
  const std::int64_t columns = unpacked_columns(all.weight).expect_int();
  require(args,
          all.scale.dim() >= 2 && all.scale.size(0) == experts && all.scale.size(-1) == columns,
          "weight_scale should be [", experts, " experts, ", columns,
          " columns], but its shape is ", all.scale.sizes());
  require_rank(args, "group_list", 1);
  require(args, args.tensor("group_list").size(0) <= experts, "group_list should have at most ",
          experts, " elements, one for each expert");
  check_indices(args, "group_list", at::kLong);
}

/// A tensor that one version may lack, or take as a list of one.
at::Tensor only_tensor(const Arguments& args, std::string_view name) {
  if (args.find(name) == nullptr) {
    return {};
  }
  if (!args[name].isList()) {
    return args.tensor(name);
  }
  const Tensors list = args.tensors(name);
  not_implemented_if(args, list.size() != 1, c10::str("a ", name, " that is not one tensor"));
  return list[0];
}

bool is_swiglu_v2(const Arguments& args) {
  return args.find("quant_dtype") != nullptr;
}

/// A weight of five dimensions is in NZ tiles: `[experts, columns / w, rows / 16, 16, w]`.
at::Tensor untiled(const at::Tensor& weight) {
  if (weight.dim() != 5) {
    return weight;
  }
  const std::array shape = {weight.size(0), weight.size(2) * weight.size(3),
                            weight.size(1) * weight.size(4)};
  // A check needs only the shape, and must not submit a copy to the device.
  return weight.is_cpu() ? weight.permute({0, 2, 3, 1, 4}).reshape(shape)
                         : weight.as_strided(shape, {0, 0, 0});
}

/// A program can also get tiles as a view of a weight that it has cast to NZ. Here a cast moves no
/// byte, so this undoes the view.
void undo_view_of_tiles(Arguments& args) {
  constexpr std::int64_t kNzFormat = 29;
  const at::Tensor weight = only_tensor(args, "weight");
  if (weight.dim() == 5 && call_op("npu::get_npu_format", Stack{weight})[0].toInt() == kNzFormat) {
    const at::Tensor plain = weight.view(untiled(weight).sizes());
    args.set("weight", is_swiglu_v2(args) ? c10::IValue(Tensors{plain}) : c10::IValue(plain));
  }
}

Product swiglu_operands(const Arguments& args) {
  return {.x = args.tensor("x"),
          .weight = untiled(only_tensor(args, "weight")),
          .bias = only_tensor(args, is_swiglu_v2(args) ? "weight_assist_matrix" : "bias"),
          .scale = only_tensor(args, "weight_scale"),
          .token_scale = args.tensor("x_scale")};
}

Shapes infer_experts_swiglu(const Arguments& args) {
  require_rank(args, "x", 2);
  if (small_experts::applies(args)) {
    return small_experts::infer(args);
  }
  if (is_swiglu_v2(args)) {
    const bool is_mx = args.integer("dequant_mode") == 2 || args.integer("quant_mode") != 0;
    not_implemented_if(args, is_mx, "the MX formats for integer operands");
  }
  const c10::SymInt rows = args.tensor("x").sym_size(0);
  Shapes shapes = {Shape({rows, only_tensor(args, "weight_scale").sym_size(-1) / 2}, at::kChar),
                   Shape({rows}, at::kFloat)};
  if (!is_swiglu_v2(args)) {
    shapes.push_back(Shape({}, at::kFloat));
  }
  return shapes;
}

/// Sources: hicann/ops-transformer, gmm: aclnn_grouped_matmul_swiglu_quant.cpp and gmm_dsq_base.h.
void limit_experts_swiglu(const Arguments& args, const Product& all) {
  constexpr std::int64_t kMostColumns = 10240;
  const bool has_int8_x = all.x.scalar_type() == at::kChar;
  const bool has_int8_weight = all.weight.scalar_type() == at::kChar;
  const std::int64_t depth = all.x.size(1) * (has_int8_x ? 1 : 8);
  const std::int64_t too_deep = has_int8_weight ? 65536 : 20000;
  limit(args, all.scale.size(-1) <= kMostColumns,
        "The current version does not support the scenario that N(", all.scale.size(-1),
        ") is greater than 10240. Use npu_grouped_matmul and npu_dequant_swiglu_quant.");
  limit(args, depth < too_deep, "The tail axis dimension of input0(x) is ", depth,
        ", which need lower than ", too_deep, '.');
  limit(args, !has_int8_x || !only_tensor(args, "smooth_scale").defined(),
        "smoothScale must be nullptr, unless x is int4.");
  if (has_int8_weight) {
    const at::Tensor given = only_tensor(args, "weight");
    const bool is_in_tiles = given.dim() == 5;
    limit(args, is_in_tiles || rules::formats::is_nz(given),
          "weight Format expect is FRACTAL_NZ, but got [ND]. Use npu_format_cast(weight, 29).");
    limit(args, is_in_tiles || (depth % 16 == 0 && all.scale.size(-1) % 32 == 0),
          "K should align to 16 and N should align to 32 when A8W8 NZ, but weight has shape ",
          given.sizes());
    limit(args, all.scale.dim() == 2 && all.scale.is_floating_point(),
          "beside an int8 weight, weight_scale should be [experts, columns] of floats");
    return;
  }
  if (has_int8_x) {
    limit(args, all.bias.defined(), "When x is Int8 and weight is int4, ",
          is_swiglu_v2(args) ? "weight_assist_matrix" : "bias", " cannot be nullptr.");
    limit(args, !all.scale.is_floating_point(),
          "When x is Int8 and weight is int4, weight_scale should be in dtype support list "
          "[DT_UINT64,]. Pass the bits of each float32 in an int64.");
  }
  limit(args, !is_swiglu_v2(args) || all.scale.dim() == 2 + args.integer("dequant_mode"),
        "weight_scale should have 2 dimensions with dequant_mode=0, and 3 with dequant_mode=1");
}

void validate_experts_swiglu(Arguments& args) {
  if (small_experts::applies(args)) {
    small_experts::validate(args);
    return;
  }
  undo_view_of_tiles(args);
  const Product all = swiglu_operands(args);
  refuse_small_floats(args, {all.x, all.weight},
                      {"x_dtype", "weight_dtype", "weight_scale_dtype", "x_scale_dtype"});
  not_implemented_with(args, {"offset"});
  not_implemented_if(
      args, !args["bias"].isNone() && (is_swiglu_v2(args) || all.weight.scalar_type() != at::kInt),
      "a bias, but for the one that int8 times int4 needs");
  if (is_swiglu_v2(args)) {
    not_implemented_if(args, dtype_argument(args, "quant_dtype", at::kChar) != at::kChar,
                       "a quant_dtype other than int8");
    require_one_of(args, "group_list_type", {kCumulativeGroupEnds, kGroupSizes});
  }
  require_dtype(args, "x", {at::kChar, at::kInt});
  require(args, !all.weight.is_floating_point(), "weight should be int8, or int4 packed in int32");
  validate_experts_product(args, all);
  require(args, all.scale.size(-1) % 2 == 0, "weight should have an even number of columns");
  require_shape(args, "x_scale", {all.x.size(0)});
  limit_dtype(args, "x_scale", {at::kFloat});
  if (is_swiglu_v2(args)) {
    require_numel(args, "smooth_scale",
                  {all.weight.size(0), all.weight.size(0) * all.scale.size(-1) / 2});
  }
  if (has_910b_limits()) {
    limit_experts_swiglu(args, all);
  }
}

Tensors experts_swiglu(const Arguments& args) {
  if (small_experts::applies(args)) {
    return small_experts::compute(args);
  }
  const std::int64_t list_type =
      is_swiglu_v2(args) ? args.integer("group_list_type") : kCumulativeGroupEnds;
  const Tensors halves = experts_product(args, swiglu_operands(args), list_type).chunk(2, 1);
  const at::Tensor gated = at::silu(halves[0]).mul_(halves[1]);
  if (const at::Tensor smooth = only_tensor(args, "smooth_scale"); smooth.defined()) {
    const Tensors groups = cut_into_groups(gated, 0, group_sizes(args, list_type, gated.size(0)));
    const at::Tensor by_expert = smooth.reshape({only_tensor(args, "weight").size(0), -1});
    for (std::int64_t expert = 0; expert < std::ssize(groups); ++expert) {
      groups[expert].mul_(by_expert[expert]);
    }
  }
  Tensors results = kInt8Target.round_rows(gated);
  if (!is_swiglu_v2(args)) {
    results.push_back(results[1].new_zeros({}));
  }
  return results;
}

void validate_quantizing_experts(Arguments& args) {
  not_implemented_with(args, {"bias", "x_scale", "x_offset"});
  not_implemented_if(args, args.text("quant_mode", "pertoken") != "pertoken",
                     "a quant_mode other than pertoken");
  const at::Tensor x = args.tensor("x");
  check_halves(args, "x");
  require_rank(args, "quantized_weight", 3);
  require_dtype(args, "quantized_weight", {at::kChar});
  require_dtype(args, "weight_scale", {at::kFloat});
  require_shape(args, "smooth_scale", {x.size(1)});
  require_shape(args, "group_list", {args.tensor("quantized_weight").size(0)});
  validate_experts_product(args, {.x = x,
                                  .weight = args.tensor("quantized_weight").mT(),
                                  .scale = args.tensor("weight_scale")});
}

Tensors quantizing_experts(const Arguments& args) {
  const at::Tensor x = upcast(args.tensor("x"));
  const at::Tensor smooth = args.tensor("smooth_scale");
  const Tensors rounded = kInt8Target.round_rows(smooth.defined() ? x.mul(smooth) : x);
  return {experts_product(args,
                          {.x = rounded[0],
                           .weight = args.tensor("quantized_weight").mT(),
                           .scale = args.tensor("weight_scale"),
                           .token_scale = rounded[1]},
                          kCumulativeGroupEnds)};
}

void define_quantized_experts() {
  define({
      .schema = "npu_grouped_matmul_swiglu_quant_v2(Tensor x, Tensor[] weight, "
                "Tensor[] weight_scale, Tensor x_scale, Tensor group_list, *, "
                "Tensor? smooth_scale=None, Tensor[]? weight_assist_matrix=None, "
                "Tensor? bias=None, int? dequant_mode=0, int? dequant_dtype=0, "
                "int? quant_mode=0, int? quant_dtype=1, int? group_list_type=0, "
                "int[]? tuning_config=None, int? x_dtype=None, int? weight_dtype=None, "
                "int? weight_scale_dtype=None, int? x_scale_dtype=None) -> (Tensor, Tensor)",
      .doc = "SwiGLU of a quantized `npu_grouped_matmul`, quantized again, and its scales.",
      .chips = a2_and_later(),
      .infer = infer_experts_swiglu,
      .validate = validate_experts_swiglu,
      .compute = experts_swiglu,
  });
  define({
      .schema = "npu_grouped_matmul_swiglu_quant(Tensor x, Tensor weight, Tensor group_list, "
                "Tensor weight_scale, Tensor x_scale, *, Tensor? bias=None, Tensor? offset=None) "
                "-> (Tensor, Tensor, Tensor)",
      .doc =
          "The first version of `npu_grouped_matmul_swiglu_quant_v2`. Its third result is unused.",
      .chips = a2_and_later(),
      .infer = infer_experts_swiglu,
      .validate = validate_experts_swiglu,
      .compute = experts_swiglu,
  });
  define({
      .schema = "npu_quant_grouped_matmul_dequant(Tensor x, Tensor quantized_weight, "
                "Tensor weight_scale, Tensor group_list, *, Tensor? bias=None, "
                "Tensor? x_scale=None, Tensor? x_offset=None, Tensor? smooth_scale=None, "
                "str? quant_mode='pertoken') -> Tensor",
      .doc = "Quantizes each row of `x` to int8, multiplies it by its expert's transposed weight, "
             "and scales the result back.",
      .infer = [](const Arguments& args) -> Shapes {
        require_rank(args, "x", 2);
        require_rank(args, "weight_scale", 2);
        const at::Tensor x = args.tensor("x");
        return {Shape({x.sym_size(0), args.tensor("weight_scale").sym_size(1)}, x.scalar_type())};
      },
      .validate = validate_quantizing_experts,
      .compute = quantizing_experts,
  });
}

const Registration kQuantizedExperts(define_quantized_experts);

}  // namespace
}  // namespace foothill::vendor_ops
