#pragma once

#include <cstddef>
#include <string_view>

namespace foothill::chip {

/// What the chips of one generation have in common. Code asks these fields, and never a name.
struct Family {
  /// As the vendor's tests spell it in `SupportedDevices`.
  std::string_view name;
  bool has_bfloat16 = false;
  /// Whether torch_npu sends ops to the graph compiler by default. That compiler's limits on
  /// dtypes and dimensions are not public, and the lists of the aclnn kernels do not apply to it.
  bool uses_graph_compiler = false;
  /// Whether `scaled_dot_product_attention` has a fused kernel to call.
  bool has_fused_attention = false;
  /// The bytes of a vector core's buffer, or zero. Source: `ub_size` in CANN's platform_config.
  std::size_t unified_buffer = 0;
  /// What HCCL reduces. Source: hicann/hccl, docs/zh/api_ref/comm_op_interface/HcclAllReduce.md.
  bool reduces_int16 = true;
  bool reduces_int64 = true;
  /// Whether MIN and MAX take int16, and not only SUM.
  bool compares_int16 = true;
  /// Whether the AVG of integers is defined. Source: ProcessGroupHCCL.cpp.
  bool averages_integers = false;
};

// Sources: Ascend/pytorch, IsBF16Supported in torch_npu/csrc/core/npu/NpuVariables.cpp, and
// CheckJitDisableInner in torch_npu/csrc/framework/interface/EnvVariables.cpp; Ascend/op-plugin,
// op_plugin/ops/opapi/ScaledDotProductAttentionKernelNpuOpApi.cpp.
inline constexpr Family k910A{
    .name = "Ascend910A", .uses_graph_compiler = true, .reduces_int16 = false};
inline constexpr Family k310P{.name = "Ascend310P",
                              .uses_graph_compiler = true,
                              .reduces_int64 = false,
                              .compares_int16 = false};
inline constexpr Family k910B{.name = "Ascend910B",
                              .has_bfloat16 = true,
                              .has_fused_attention = true,
                              .unified_buffer = 196608};
inline constexpr Family k310B{
    .name = "Ascend310B", .has_bfloat16 = true, .has_fused_attention = true};
inline constexpr Family k910_93{.name = "Ascend910_93",
                                .has_bfloat16 = true,
                                .has_fused_attention = true,
                                .unified_buffer = 196608};
inline constexpr Family k950{.name = "Ascend950",
                             .has_bfloat16 = true,
                             .has_fused_attention = true,
                             .averages_integers = true};
/// For a real card whose name is not in the table.
inline constexpr Family kUnknown{.name = ""};

}  // namespace foothill::chip
