// Source: hicann/ops-transformer, gmm/grouped_matmul, aclnn_grouped_matmul.cpp.

#include <algorithm>

#include "rules/formats.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/matmul/operands.h"
#include "vendor_ops/matmul/product.h"
#include "vendor_ops/moe/grouped_matmul.h"

namespace foothill::vendor_ops {
namespace {

void limit_transposed_x(const Arguments& args, const Grouping& grouping) {
  const at::Tensor& x = grouping.x[0];
  const bool is_transposed = x.mT().is_contiguous();
  if (grouping.by_inner_axis) {
    limit(args, is_transposed,
          "When groupType is 2 and x is not separated, tensor in x should be transposed.");
    return;
  }
  limit(args, !is_transposed || x.is_contiguous(),
        "Unless groupType is 2, x can not be transposed.");
  limit(args,
        !grouping.cuts || !grouping.list.defined() || grouping.has_one_result ||
            grouping.list.numel() < 2,
        "When grouplist is tensor, split m, single x, separated y cases do not support. Use "
        "split_item=2.");
}

/// The overload for a list of integers calls the kernel's first version.
void limit_list_of_ends(const Arguments& args, const Grouping& grouping) {
  limit(args, !grouping.is_stacked,
        "Only accept separated weight, but input weight is not separated. For a stack of weights, "
        "pass group_list as a tensor, with group_type=0.");
  if (grouping.cuts && grouping.weight.size() > 1) {
    limit(args, grouping.numbers.back() == grouping.x[0].size(0),
          "When splited axis is M, the last value of group list(", grouping.numbers.back(),
          ") must equal with x shape[0] (", grouping.x[0].size(0), ").");
  }
}

void limit_group_type(const Arguments& args, const Grouping& grouping) {
  constexpr std::int64_t kMostGroups = 1024;
  if (grouping.list.defined()) {
    limit(args, grouping.list.size(0) <= kMostGroups, "size of groupList ", grouping.list.size(0),
          " should be less than or equal to 1024.");
  }
  if (grouping.by_inner_axis) {
    limit(args, !operands::is_transposed(grouping.weight[0]),
          "x and weight can not be transposed at the same time. Make weight contiguous.");
  } else if (args.integer("group_type") == kUngrouped) {
    limit(args, !grouping.has_one_result, "When splitItem is 2/3, groupType can not be -1.");
  } else {
    limit(args, grouping.has_one_result,
          "When groupType is 0, splitItem should be 2/3. For separate results, use group_type=-1.");
    limit(args, grouping.is_stacked || grouping.weight.size() > 1,
          "weight[0] dim num should be 3 in this case, but now is 2. Pass a stack of one weight.");
  }
  if (const std::vector<std::int64_t> tuning = args.integers("tuning_config"); !tuning.empty()) {
    const auto rows = [](const at::Tensor& x) { return x.size(0); };
    const std::int64_t most = rows(*std::ranges::max_element(grouping.x, {}, rows));
    limit(args, 0 <= tuning[0] && tuning[0] <= most, "Invalid tuningConfigOptional (", tuning[0],
          ")! It should be a non-negative num, and less than or equal to maxM: ", most);
  }
}

void limit_grouped_operands(const Arguments& args, const Grouping& grouping) {
  constexpr std::size_t kLongestList = 128;
  limit(args, grouping.weight.size() <= kLongestList,
        "Length of tensorList should not exceed 128, but actually got ", grouping.weight.size(),
        ". Stack the weights.");
  const auto limit_inner_axis = [&](std::string_view name, const at::Tensor& matrix) {
    const std::int64_t size = operands::inner_size(matrix);
    limit(args, size <= operands::kLongestInnerAxis, "The inner axis of ", name,
          " should less or equal to 65535, but now is ", size, '.');
  };
  bool has_rows = false;
  for (const at::Tensor& x : grouping.x) {
    has_rows |= x.numel() > 0;
    if (!grouping.by_inner_axis || grouping.has_one_result) {
      limit_inner_axis("x", x);
    }
  }
  for (const at::Tensor& weight : grouping.weight) {
    if (!grouping.by_inner_axis || grouping.has_one_result) {
      limit_inner_axis("weight", weight);
    }
    if (has_rows && rules::formats::is_nz(weight)) {
      limit(args, weight.scalar_type() != at::kFloat && operands::fills_tiles(weight),
            "When weight format is FRACTAL_NZ, weight'shape(k, n) should be divisible by the "
            "following shape: INT8:[16, 32],BF16/FP16[16, 16],INT4[16, 64]. If the weight is "
            "transposed, the k/n need to be reversed. This one is ",
            weight.scalar_type(), weight.sizes(), ", so keep it in ND.");
    }
  }
}

/// Each of these has one element for each column of each weight.
void limit_to_columns(const Arguments& args, const Grouping& grouping, std::string_view name) {
  const Tensors factors = args.tensors(name);
  for (std::size_t index = 0; index < factors.size(); ++index) {
    const at::Tensor& weight = grouping.weight[index];
    const at::Tensor& factor = factors[index];
    const std::int64_t columns = unpacked_columns(weight).expect_int();
    limit(args, factor.dim() == weight.dim() - 1 && factor.size(-1) == columns, name,
          " Dim must be ", weight.dim() - 1, " and its NDim ", columns, ", but its shape is ",
          factor.sizes());
  }
}

void limit_list_dtype(const Arguments& args, std::string_view name, at::ScalarType dtype,
                      std::string_view reason) {
  for (const at::Tensor& tensor : args.tensors(name)) {
    limit(args, tensor.scalar_type() == dtype, name, " dtype does not match with required dtype ",
          dtype, ' ', reason, ", but is ", tensor.scalar_type());
  }
}

void limit_token_scales(const Arguments& args, const Grouping& grouping) {
  for (const at::Tensor& scales : args.tensors("per_token_scale")) {
    limit(args, grouping.x.size() == 1 && (grouping.has_one_result || grouping.weight.size() == 1),
          "per-token quant case is only supported when x and y are single tensors");
    limit(args, scales.dim() == 1,
          "perTokenScaleOptional dim num must be 1 when x is single tensor, but now is ",
          scales.dim(), '.');
  }
}

void limit_int8_groups(const Arguments& args, const Grouping& grouping, at::ScalarType out) {
  for (const at::Tensor& bias : args.tensors("bias")) {
    limit(args, bias.scalar_type() == at::kInt || bias.scalar_type() == at::kBFloat16,
          "bias dtype does not match with required dtype int32 or bfloat16.");
  }
  if (out == at::kInt) {
    return;
  }
  const bool by_token = !args.tensors("per_token_scale").empty();
  for (const at::Tensor& scale : args.tensors("scale")) {
    const at::ScalarType dtype = scale.scalar_type();
    limit(args,
          (dtype == at::kBFloat16 && out == at::kBFloat16) ||
              (dtype == at::kFloat && out == at::kHalf) ||
              (!scale.is_floating_point() && out == at::kChar && !by_token),
          "quant case only supports scale data type bfloat16 with output data type bfloat16, or "
          "float32 when output is float16, or without per_token_scale int64 when output is int8, "
          "but now scale has data type ",
          dtype, " and output has data type ", out, '!');
  }
  limit_to_columns(args, grouping, "scale");
  limit_token_scales(args, grouping);
}

void limit_int4_groups(const Arguments& args, const Grouping& grouping, at::ScalarType out) {
  limit(args, out == at::kHalf || out == at::kBFloat16,
        "GMM A4W4: output y dtype should be float16 or bfloat16, current dtype is ", out);
  for (const at::Tensor& scale : args.tensors("scale")) {
    limit(args, !scale.is_floating_point(),
          "GMM A4W4: scale dtype does not match with required dtype uint64. Pass the bits of each "
          "float32 in an int64.");
  }
  limit_token_scales(args, grouping);
}

void limit_weight_only_groups(const Arguments& args, const Grouping& grouping, at::ScalarType out) {
  const at::ScalarType dtype = grouping.x[0].scalar_type();
  limit(args, dtype != at::kFloat && out == dtype,
        "beside an integer weight, x and the output should both be float16 or both bfloat16");
  limit_list_dtype(args, "antiquant_scale", dtype, "of x");
  limit_list_dtype(args, "antiquant_offset", dtype, "of x");
  limit_list_dtype(args, "bias", dtype == at::kHalf ? at::kHalf : at::kFloat, "for this x");
  if (grouping.weight[0].scalar_type() == at::kChar) {  // Only int4 has groups, or no offset.
    limit(args, !args.tensors("antiquant_offset").empty(),
          "antiquantOffset must not be nullptr in antiquant. Pass zeros as antiquant_offset.");
    limit_to_columns(args, grouping, "antiquant_scale");
  }
}

}  // namespace

void limit_grouped_matmul(const Arguments& args, const Grouping& grouping, at::ScalarType out) {
  limit_transposed_x(args, grouping);
  if (!has_910b_limits()) {
    return;
  }
  if (args.find("tuning_config") == nullptr) {
    limit_list_of_ends(args, grouping);
  } else {
    limit_group_type(args, grouping);
  }
  limit_grouped_operands(args, grouping);
  const at::ScalarType x = grouping.x[0].scalar_type();
  const at::ScalarType weight = grouping.weight[0].scalar_type();
  if (x == at::kChar && weight == at::kChar) {
    limit_int8_groups(args, grouping, out);
  } else if (x == at::kInt && weight == at::kInt) {
    limit_int4_groups(args, grouping, out);
  } else if (c10::isFloatingType(x) && (weight == at::kChar || weight == at::kInt)) {
    limit_weight_only_groups(args, grouping, out);
  }
}

}  // namespace foothill::vendor_ops
