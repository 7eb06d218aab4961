#include "vendor_ops/moe/grouped_matmul.h"

#include <ATen/ops/gelu.h>
#include <ATen/ops/silu.h>

#include <algorithm>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/manual.h"
#include "vendor_ops/matmul/product.h"
#include "vendor_ops/matmul/small_operand.h"
#include "vendor_ops/moe/groups.h"
#include "vendor_ops/quant/quantization.h"

namespace foothill::vendor_ops {

Grouping::Grouping(const Arguments& args) : x(args.tensors("x")), weight(args.tensors("weight")) {
  if (args["group_list"].isTensor()) {
    list = args.tensor("group_list");
  } else {
    numbers = args.integers("group_list");
  }
  if (args.find("tuning_config") != nullptr) {  // Only the overload for a tensor has it.
    require(args, !args["group_type"].isNone(),
            "Requires manual passing group_type, current is None.");
    const std::int64_t type = args.integer("group_type");
    require(args, type == kUngrouped || type == kByRows || type == kByInnerAxis,
            "The group type must be -1, 0 or 2, but now is [", type, "]");
    by_inner_axis = type == kByInnerAxis;
    require(args, type != kUngrouped || !list.defined(),
            "group_list should be None when group_type is -1");
  }
  const std::int64_t split = args.integer("split_item");
  require(args, !x.empty() && !weight.empty(),
          "Invalid inputs: neither x nor weight could be empty.");
  require(args, 0 <= split && split <= 3, "Invalid value of split_item [", split,
          "], which should only be one of 0/1/2/3.");
  has_one_result = split >= 2;
  is_stacked = weight.size() == 1 && weight[0].dim() == 3 && !by_inner_axis;
  cuts = x.size() == 1 && (list.defined() || !numbers.empty());
  if (list.defined() && args.integer("group_list_type") == kIndexedGroupSizes) {
    require(args, list.dim() == 2 && list.sym_size(1) == 2,
            "with group_list_type=2, group_list should have shape [groups, 2]");
  } else {
    require(args, !list.defined() || list.dim() == 1, "group_list should have one dimension");
  }
  for (const at::Tensor& left : x) {
    require(args, left.dim() == 2 || (left.dim() > 2 && !cuts && !has_one_result),
            "x should be matrices, but one has shape ", left.sym_sizes());
  }
  for (const at::Tensor& right : weight) {
    require(args, right.dim() == 2 || is_stacked,
            "weight should be matrices, or one stack of them, but one has shape ",
            right.sym_sizes());
  }
  require(args, !by_inner_axis || x.size() == 1, "group_type=2 takes a single x");
  require(args, !by_inner_axis || !has_one_result || (cuts && weight.size() == 1),
          "group_type=2 with split_item 2 or 3 takes a group_list and a single weight");
  if (!by_inner_axis) {
    const c10::SymInt weights = is_stacked ? weight[0].sym_size(0) : std::ssize(weight);
    const c10::SymInt groups = !cuts            ? std::ssize(x)
                               : list.defined() ? list.sym_size(0)
                                                : std::ssize(numbers);
    require(
        args, weights == groups, "there are ", weights, " weights for ", groups, " groups (",
        cuts ? "the length of group_list)" : "the tensors in x: a single one needs a group_list)");
  }
}

std::vector<std::int64_t> Grouping::sizes(const Arguments& args) const {
  return group_sizes(args, list.defined() ? args.integer("group_list_type") : kCumulativeGroupEnds,
                     x[0].size(by_inner_axis ? 1 : 0));
}

namespace {

// The values of `act_type`.
constexpr std::int64_t kNoActivation = 0;
constexpr std::int64_t kRelu = 1;
constexpr std::int64_t kTanhGelu = 2;
constexpr std::int64_t kFastGelu = 4;
constexpr std::int64_t kSilu = 5;

at::ScalarType grouped_dtype(const Arguments& args, const at::Tensor& x) {
  return dtype_argument(args, "output_dtype", x.scalar_type());
}

Shapes infer_grouped_matmul(const Arguments& args) {
  const Grouping grouping(args);
  const Tensors& x = grouping.x;
  const at::ScalarType dtype = grouped_dtype(args, x[0]);
  const auto columns = [&](std::size_t group) {
    const SmallOperand weight(args, grouping.weight[grouping.is_stacked ? 0 : group],
                              "weight_dtype");
    return weight.is_small() ? weight.size(-1) : unpacked_columns(weight.tensor);
  };
  if (grouping.has_one_result && grouping.by_inner_axis) {
    return {Shape({grouping.list.sym_size(0), x[0].sym_size(0), columns(0)}, dtype)};
  }
  if (grouping.has_one_result) {
    c10::SymInt rows = 0;
    for (const at::Tensor& left : x) {
      rows += left.sym_size(0);
    }
    return {Shape({rows, columns(0)}, dtype)};
  }
  Shapes shapes;
  if (grouping.by_inner_axis) {
    for (const at::Tensor& right : grouping.weight) {
      shapes.push_back({{x[0].sym_size(0), right.sym_size(1)}, dtype});
    }
  } else if (grouping.cuts) {
    // The host has to wait for the sizes, as it does on a card.
    not_implemented_if(args, grouping.list.defined() && grouping.list.is_meta(),
                       "tracing a result for each group of a tensor group_list (use split_item=2)");
    for (const std::int64_t rows : grouping.sizes(args)) {
      shapes.push_back({{rows, columns(shapes.size())}, dtype});
    }
  } else {
    for (const at::Tensor& left : x) {
      shapes.emplace_back(left.sym_sizes(), dtype);
      shapes.back().sizes.back() = columns(shapes.size() - 1);
    }
  }
  return shapes;
}

bool has_small_floats(const Arguments& args, const Grouping& grouping) {
  return SmallOperand(args, grouping.x[0], "x_dtype").is_small() &&
         SmallOperand(args, grouping.weight[0], "weight_dtype").is_small();
}

void validate_grouped_options(const Arguments& args, const Grouping& grouping) {
  for (const std::string_view name :
       {"offset", "activation_input", "activation_quant_scale", "activation_quant_offset"}) {
    not_implemented_if(args, !args.tensors(name).empty(), name);
  }
  if (!has_small_floats(args, grouping)) {
    refuse_small_floats(args, {grouping.x[0], grouping.weight[0]},
                        {"x_dtype", "weight_dtype", "scale_dtype", "per_token_scale_dtype"});
  }
  require_one_of(args, "act_type", {kNoActivation, kRelu, kTanhGelu, kFastGelu, kSilu});
  require_one_of(args, "group_list_type", {kCumulativeGroupEnds, kGroupSizes, kIndexedGroupSizes});
  if (args.integer("act_type") != kNoActivation && args.tensors("per_token_scale").empty()) {
    const bool is_int8 = grouping.x[0].scalar_type() == at::kChar;
    limit(args, is_int8, "act_type needs quantization with a per_token_scale");
    manual_says(args, !is_int8 || runs_on(only_950()), "act_type needs a per_token_scale");
  }
  limit(args,
        args.integer("group_list_type") != kIndexedGroupSizes ||
            grouping.x[0].scalar_type() == at::kChar,
        "group_list_type=2 needs x and weight in int8");
}

void validate_grouped_quantization(const Arguments& args, const Grouping& grouping) {
  const bool is_weight_only = grouping.x[0].is_floating_point();
  require(args, !grouping.by_inner_axis, "group_type=2 takes no quantized weight");
  for (const std::string_view name : {"bias", "scale", "antiquant_scale", "antiquant_offset"}) {
    const std::size_t count = args.tensors(name).size();
    require(args, count == 0 || count == grouping.weight.size(), name,
            " and weight should be as long");
    for (const at::Tensor& tensor : args.tensors(name)) {
      require(args,
              !grouping.is_stacked ||
                  (tensor.dim() > 0 && tensor.size(0) == grouping.weight[0].size(0)),
              name, " should have a row for each weight, but its shape is ", tensor.sizes());
    }
  }
  const Tensors token_scales = args.tensors("per_token_scale");
  require(args, token_scales.empty() || token_scales.size() == grouping.x.size(),
          "per_token_scale and x should be as long");
  for (std::size_t index = 0; index < token_scales.size(); ++index) {
    require(args, token_scales[index].numel() == grouping.x[index].size(0),
            "per_token_scale should have an element for each row of x");
    limit(args, token_scales[index].scalar_type() == at::kFloat,
          "per_token_scale should be float32, but got ", token_scales[index].scalar_type());
  }
  if (is_weight_only) {
    check_floats(args, "x", grouping.x[0]);
    require(args, !args.tensors("antiquant_scale").empty(),
            "an integer weight needs antiquant_scale");
    return;
  }
  require(args, !args.tensors("scale").empty() || grouped_dtype(args, grouping.x[0]) == at::kInt,
          "integer x and weight need a scale, or output_dtype=torch.int32");
  for (const at::Tensor& scale : args.tensors("scale")) {
    limit(args, scale.scalar_type() != at::kHalf && scale.scalar_type() != at::kDouble,
          "scale should be float32, bfloat16 or int64, but got ", scale.scalar_type());
  }
}

void validate_grouped_bias(const Arguments& args, const Grouping& grouping) {
  const Tensors bias = args.tensors("bias");
  if (bias.empty()) {
    return;
  }
  require(args, !grouping.by_inner_axis, "group_type=2 takes no bias");
  require(args, bias.size() == grouping.weight.size(), "bias and weight should be as long");
  const at::ScalarType dtype = grouping.x[0].scalar_type() == at::kHalf ? at::kHalf : at::kFloat;
  for (std::size_t index = 0; index < bias.size(); ++index) {
    std::vector<std::int64_t> shape = grouping.weight[index].sizes().vec();
    shape.erase(shape.end() - 2);
    require(args, bias[index].sizes() == shape, "bias should have shape ", c10::IntArrayRef(shape),
            ", but got ", bias[index].sizes());
    const bool is_like_x = bias[index].scalar_type() == grouping.x[0].scalar_type();
    limit(args,
          bias[index].scalar_type() == dtype ||
              ((is_like_x || bias[index].scalar_type() == at::kFloat) && runs_on(only_950())),
          "for x of dtype ", grouping.x[0].scalar_type(), ", bias should be ", dtype, ", but got ",
          bias[index].scalar_type());
  }
}

void validate_grouped_floats(const Arguments& args, const Grouping& grouping) {
  for (const std::string_view name :
       {"scale", "antiquant_scale", "antiquant_offset", "per_token_scale"}) {
    require(args, args.tensors(name).empty(), name, " needs a weight of integers");
  }
  const at::Tensor& first = grouping.x[0];
  check_floats(args, "x", first);
  for (const Tensors& operands : {grouping.x, grouping.weight}) {
    for (const at::Tensor& operand : operands) {
      limit(args, operand.scalar_type() == first.scalar_type(),
            "x and weight should have one dtype, but got ", first.scalar_type(), " and ",
            operand.scalar_type());
    }
  }
  limit(args, grouped_dtype(args, first) == first.scalar_type(),
        "without quantization, output_dtype should be the dtype of x");
  validate_grouped_bias(args, grouping);
}

void validate_grouped_matmul(Arguments& args) {
  const Grouping grouping(args);
  validate_grouped_options(args, grouping);
  if (has_small_floats(args, grouping)) {
    require_chip_for_small_floats(args);
    not_implemented_if(
        args, !grouping.is_stacked || c10::elementSize(grouped_dtype(args, grouping.x[0])) == 1,
        "floats of 8 or 4 bits, but for a stack of weights and a wider result");
  } else if (grouping.weight[0].is_floating_point()) {
    validate_grouped_floats(args, grouping);
  } else {
    validate_grouped_quantization(args, grouping);
  }
  for (const at::Tensor& right : grouping.weight) {
    require(args, !grouping.has_one_result || right.size(-1) == grouping.weight[0].size(-1),
            "with split_item 2 or 3, every weight should have as many columns");
  }
  if (grouping.list.defined()) {
    require_dtype(args, "group_list", {at::kLong, at::kInt});
    limit_dtype(args, "group_list", {at::kLong});
  }
  limit_grouped_matmul(args, grouping, grouped_dtype(args, grouping.x[0]));
}

at::Tensor activated(const Arguments& args, const at::Tensor& product) {
  constexpr double kFastGeluSlope = 1.702;
  switch (args.integer("act_type")) {
    case kRelu:
      return product.relu();
    case kTanhGelu:
      return at::gelu(product, "tanh");
    case kFastGelu:
      return product.mul(kFastGeluSlope).sigmoid_().mul_(product);
    case kSilu:
      return at::silu(product);
    default:
      return product;
  }
}

Tensors grouped_matmul(const Arguments& args) {
  const Grouping grouping(args);
  Tensors left = grouping.x;
  Tensors right = grouping.unstacked(grouping.weight);
  Tensors token_scales = args.tensors("per_token_scale");
  const bool is_small = has_small_floats(args, grouping);
  if (grouping.by_inner_axis && !grouping.has_one_result) {
    std::vector<std::int64_t> sizes;
    sizes.reserve(right.size());
    for (const at::Tensor& matrix : right) {
      sizes.push_back(matrix.size(0));
    }
    left = left[0].split_with_sizes(sizes, 1);
  } else if (grouping.cuts) {
    const std::vector<std::int64_t> sizes = grouping.sizes(args);
    left = cut_into_groups(left[0], grouping.by_inner_axis ? 1 : 0, sizes);
    right = grouping.by_inner_axis ? cut_into_groups(right[0], 0, sizes) : right;
    if (!token_scales.empty()) {
      const at::Tensor all = token_scales[0];
      token_scales = cut_into_groups(is_small ? all : all.flatten(), 0, sizes);
    }
  }
  const bool is_indexed = grouping.list.defined() && grouping.list.dim() == 2;
  const std::vector<std::int64_t> indices =
      is_indexed ? to_integers(grouping.list.select(1, 0)) : std::vector<std::int64_t>();

  const at::ScalarType dtype = grouped_dtype(args, grouping.x[0]);
  Tensors products;
  for (std::int64_t group = 0; group < std::ssize(left); ++group) {
    const std::int64_t index = is_indexed ? indices[group] : group;
    require(args, 0 <= index && index < std::ssize(right), "group_list names weight ", index,
            ", but there are ", right.size());
    const auto of_weight = [&](std::string_view name) {
      return group_member(args.tensors(name), grouping.is_stacked, index);
    };
    if (is_small) {
      products.push_back(
          activated(args, small_product(SmallOperand(args, left[group], "x_dtype"),
                                        group_member(token_scales, /*is_stacked=*/false, group),
                                        SmallOperand(args, right[index], "weight_dtype"),
                                        of_weight("scale"), of_weight("bias"))));
      continue;
    }
    const Product product{
        .x = left[group],
        .weight = right[index],
        .bias = of_weight("bias"),
        .scale = of_weight(left[group].is_floating_point() ? "antiquant_scale" : "scale"),
        .weight_offset = of_weight("antiquant_offset"),
        .token_scale = group_member(token_scales, /*is_stacked=*/false, group),
    };
    require(args, product.has_matching_depth(), "group ", group,
            " cannot be multiplied: its shapes are ", left[group].sizes(), " and ",
            right[index].sizes());
    products.push_back(rounded_to(activated(args, product.compute(args, dtype)), dtype));
  }
  if (!grouping.has_one_result) {
    return products;
  }
  const std::vector<c10::SymInt> shape = infer_grouped_matmul(args)[0].sizes;
  at::Tensor result = grouping.x[0].new_zeros_symint(shape, dtype);
  const at::Tensor rows = result.flatten(0, -2);
  std::int64_t row = 0;
  for (const at::Tensor& product : products) {
    rows.narrow(0, row, product.size(0)).copy_(product);
    row += product.size(0);
  }
  return {result};
}

/// By the weights' columns, by the inner axis, and by the rows of an `x` that is not cut up.
Shardings shard_grouped_matmul(const Arguments& args) {
  const Grouping grouping(args);
  const std::int64_t inner = grouping.x[0].dim() - 1;
  if (grouping.by_inner_axis || !grouping.weight[0].is_floating_point() ||
      !args.tensors("scale").empty() ||
      std::ranges::any_of(grouping.x, [&](const at::Tensor& x) { return x.dim() != inner + 1; })) {
    return {};
  }
  const std::int64_t rows = grouping.is_stacked ? 1 : 0;
  const std::size_t groups = grouping.is_stacked
                                 ? grouping.weight[0].sym_size(0).guard_int(__FILE__, __LINE__)
                                 : grouping.weight.size();
  const std::size_t count = grouping.has_one_result ? 1 : groups;
  Shardings shardings =
      along_leading_dims(grouping.cuts || grouping.has_one_result ? 0 : inner, {"x"}, count);
  shardings.push_back({.arguments = {{"weight", rows + 1}}, .results = std::vector(count, inner)});
  if (args.tensors("bias").empty()) {
    shardings.push_back({.arguments = {{"x", inner}, {"weight", rows}},
                         .results = std::vector(count, kPartialSum)});
  } else {
    shardings.back().arguments.emplace_back("bias", args.tensors("bias")[0].dim() - 1);
  }
  return shardings;
}

void define_grouped_matmul() {
  const auto schema = [](std::string_view overload, std::string_view list, std::string_view rest) {
    return c10::str(
        "npu_grouped_matmul", overload,
        "(Tensor[] x, Tensor[] weight, *, Tensor[]? bias=None, Tensor[]? scale=None, "
        "Tensor[]? offset=None, Tensor[]? antiquant_scale=None, Tensor[]? antiquant_offset=None, "
        "Tensor[]? per_token_scale=None, ",
        list,
        "? group_list=None, Tensor[]? activation_input=None, "
        "Tensor[]? activation_quant_scale=None, Tensor[]? activation_quant_offset=None, "
        "int? split_item=0, int? group_type=None, int? group_list_type=0, int? act_type=0, ",
        rest, ") -> Tensor[]");
  };
  for (const std::string& each :
       {schema("", "Tensor",
               "int[]? tuning_config=None, int? output_dtype=None, int? x_dtype=None, "
               "int? weight_dtype=None, int? scale_dtype=None, int? per_token_scale_dtype=None"),
        schema(".List", "int[]", "ScalarType? output_dtype=None")}) {
    define({
        .schema = each,
        .doc = "A list: `x @ weight + bias` for each group of rows, or of the inner axis. `x` and "
               "`weight` may be quantized.",
        .infer = infer_grouped_matmul,
        .validate = validate_grouped_matmul,
        .compute = grouped_matmul,
        .sharding = shard_grouped_matmul,
    });
  }
}

const Registration kGroupedMatmul(define_grouped_matmul);

}  // namespace
}  // namespace foothill::vendor_ops
