// Sources: the versions under `official` in Ascend/op-plugin,
// op_plugin/config/op_plugin_functions.yaml, and `supported` in each version's branch of
// Ascend/pytorch, torch_npu/csrc/aten/npu_native_functions.yaml.

#include "torch_adapter/native_ops.h"

#include <array>

#include "torch_adapter/version.h"

namespace foothill::torch_adapter {
namespace {

struct NativeOverloads {
  bool on_this_version;
  std::string_view names;
};

constexpr bool kSince8 = FOOTHILL_TORCH_SINCE(8);
constexpr bool kSince13 = FOOTHILL_TORCH_SINCE(13);

constexpr std::array<NativeOverloads, 4> kNativeOverloads{{
    {.on_this_version = FOOTHILL_TORCH_SINCE(9), .names = R"(
addmm.dtype addmm.dtype_out baddbmm.dtype baddbmm.dtype_out bmm.dtype bmm.dtype_out mm.dtype
mm.dtype_out)"},
    {.on_this_version = FOOTHILL_TORCH_SINCE(10), .names = "_scaled_grouped_mm_v2 _scaled_mm_v2"},
    {.on_this_version = FOOTHILL_TORCH_SINCE(9) || !kSince8,
     .names = "_to_sparse _to_sparse.sparse_dim"},
    // For named tensors.
    {.on_this_version = !kSince13, .names = R"(
argsort.dimname cat.names cat.names_out cumsum.dimname_out full.names gather.dimname
gather.dimname_out index_add.dimname index_select.dimname index_select.dimname_out kthvalue.dimname
kthvalue.dimname_out logsumexp.names logsumexp.names_out max.names_dim max.names_dim_max
mean.names_dim mean.names_out min.names_dim min.names_dim_min ones.names scatter_add.dimname
softmax.Dimname sort.dimname sort.dimname_values sum.DimnameList_out sum.dim_DimnameList
zeros.names)"},
}};

}  // namespace

std::vector<std::string_view> native_overloads_of_this_version() {
  std::vector<std::string_view> rows;
  for (const auto& [on_this_version, names] : kNativeOverloads) {
    if (on_this_version) {
      rows.push_back(names);
    }
  }
  return rows;
}

}  // namespace foothill::torch_adapter
