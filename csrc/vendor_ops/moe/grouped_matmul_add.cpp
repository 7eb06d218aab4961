// Source: Ascend/op-plugin, op_plugin/ops/opapi/GroupedMatmulAddNpuOpApi.cpp and its test.

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"
#include "vendor_ops/moe/groups.h"

namespace foothill::vendor_ops {
namespace {

void validate_grouped_matmul_add(Arguments& args) {
  not_implemented_if(args, !args.flag("transpose_x") || args.flag("transpose_weight"),
                     "transpose_x=False and transpose_weight=True");
  require_one_of(args, "group_type", {2});
  // Before the 950, the vendor does not pass this on, and the list is always of ends.
  not_implemented_if(args, args.integer("group_list_type") != kCumulativeGroupEnds,
                     "a group_list_type other than 0");
  require_rank(args, "x", 2);
  require_rank(args, "weight", 2);
  require_rank(args, "group_list", 1);
  const at::Tensor x = args.tensor("x");
  const std::int64_t groups = args.tensor("group_list").size(0);
  const std::int64_t columns = args.tensor("weight").size(1);
  require_shape(args, "weight", {x.size(0), columns});
  if (args.tensor("self").dim() == 3) {
    require_shape(args, "self", {groups, x.size(1), columns});
  } else {
    require_shape(args, "self", {groups * x.size(1), columns});
  }
  check_halves(args, "x");
  require_dtype(args, "weight", {x.scalar_type()});
  require_dtype(args, "self", {at::kFloat});
  check_indices(args, "group_list", at::kLong);
}

Tensors grouped_matmul_add(const Arguments& args) {
  const at::Tensor x = args.tensor("x").to(at::kFloat);
  const at::Tensor sums = args.tensor("self");
  const std::vector<std::int64_t> sizes = group_sizes(args, kCumulativeGroupEnds, x.size(0));
  const Tensors lefts = cut_into_groups(x, 0, sizes);
  const Tensors rights = cut_into_groups(args.tensor("weight").to(at::kFloat), 0, sizes);
  const at::Tensor by_group =
      sums.dim() == 3 ? sums : sums.unflatten(0, {std::ssize(sizes), x.size(1)});
  for (std::int64_t group = 0; group < std::ssize(sizes); ++group) {
    by_group[group].addmm_(lefts[group].t(), rights[group]);
  }
  return {};
}

void define_grouped_matmul_add() {
  define({
      .schema = "npu_grouped_matmul_add_(Tensor(a!) self, Tensor x, Tensor weight, "
                "Tensor group_list, *, bool transpose_x=True, bool transpose_weight=False, "
                "int group_type=2, int? group_list_type=0) -> Tensor(a!)",
      .doc = "Adds `x.T @ weight` of each group of rows to that group's part of `self`, which is "
             "float32.",
      .chips = a2_and_later(),
      .validate = validate_grouped_matmul_add,
      .compute = grouped_matmul_add,
      .sharding = [](const Arguments& args) -> Shardings {
        const std::int64_t columns = args.tensor("self").dim() - 1;
        return {{.arguments = {{"self", columns}, {"weight", 1}}, .results = {columns}}};
      },
  });
}

const Registration kGroupedMatmulAdd(define_grouped_matmul_add);

}  // namespace
}  // namespace foothill::vendor_ops
