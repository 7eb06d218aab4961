// Through PyTorch's functional collectives, which find a group by its name.

#include "vendor_ops/collective/group.h"

#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>

#include "vendor_ops/framework/checks.h"

namespace foothill::vendor_ops {
namespace {

/// `get_hccl_comm_name` gives PyTorch's name of the group, after this prefix.
constexpr std::string_view kCommNamePrefix = "group_name_";

std::string group_name(const Arguments& args) {
  const std::string_view name = args.find("hcom") != nullptr ? "hcom" : "group_ep";
  const std::string& hcom = args.text(name);
  require(args, hcom.starts_with(kCommNamePrefix), name,
          " should be a name from get_hccl_comm_name, but got '", hcom, "'");
  return hcom.substr(kCommNamePrefix.size());
}

at::Tensor waited_for(const Stack& results) {
  return call_op("_c10d_functional::wait_tensor", results)[0].toTensor();
}

}  // namespace

std::int64_t group_size(const Arguments& args) {
  return c10d::resolve_process_group(group_name(args))->getSize();
}

void all_reduce(const Arguments& args, const at::Tensor& tensor) {
  call_op("_c10d_functional::all_reduce_", Stack{tensor, "sum", group_name(args)});
  call_op("_c10d_functional::wait_tensor", Stack{tensor});
}

at::Tensor all_gather(const Arguments& args, const at::Tensor& tensor, std::int64_t ranks) {
  return waited_for(call_op("_c10d_functional::all_gather_into_tensor",
                            Stack{tensor.contiguous(), ranks, group_name(args)}));
}

at::Tensor reduce_scatter(const Arguments& args, const at::Tensor& tensor, std::int64_t ranks) {
  return waited_for(call_op("_c10d_functional::reduce_scatter_tensor",
                            Stack{tensor.contiguous(), "sum", ranks, group_name(args)}));
}

}  // namespace foothill::vendor_ops
