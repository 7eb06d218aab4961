// Through PyTorch's functional collectives, which find a group by its name.

#include "vendor_ops/collective/group.h"

#include "vendor_ops/framework/checks.h"

namespace foothill::vendor_ops {
namespace {

/// `get_hccl_comm_name` gives PyTorch's name of the group, after this prefix.
constexpr std::string_view kCommNamePrefix = "group_name_";

std::string group_name(const Arguments& args) {
  const std::string& hcom = args.text("hcom");
  require(args, hcom.starts_with(kCommNamePrefix),
          "hcom should be a name from get_hccl_comm_name, but got '", hcom, "'");
  return hcom.substr(kCommNamePrefix.size());
}

}  // namespace

void all_reduce(const Arguments& args, const at::Tensor& tensor) {
  call_op("_c10d_functional::all_reduce_", Stack{tensor, "sum", group_name(args)});
  call_op("_c10d_functional::wait_tensor", Stack{tensor});
}

}  // namespace foothill::vendor_ops
