#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace foothill::chip {

/// What the chips of one generation have in common. Code asks these fields, and never a name.
struct Family {
  /// As the vendor's tests spell it in `SupportedDevices`.
  std::string_view name;
  /// Its place in `kFamilies`.
  std::size_t index = 0;
  /// CANN's `NpuArch`, by which its kernels tell chips apart. The 910B and the 910_93 share one.
  int architecture = 0;
  bool has_bfloat16 = true;
  /// Whether it can cast to and from float8.
  bool has_float8 = false;
  /// Whether an overflow gives the largest finite value, and not inf.
  bool saturates = false;
  /// Whether torch_npu turns `jit_compile` on by default, and lets float32 products drop to
  /// float16. The graph compiler's limits on dtypes and dimensions are not public.
  bool uses_graph_compiler = false;
  /// Whether `allow_internal_format` is on by default.
  bool uses_internal_formats = false;
  /// Whether it has neither the graph compiler nor internal formats. Then `gelu` and max pooling
  /// are as with the compatible implementation.
  bool is_aclnn_only = false;
  /// Whether these products have an aclnn kernel for a weight in FRACTAL_NZ. Source: op-plugin's
  /// DO_MATMUL_COMPATIBILITY and DO_ADDMM_COMPATIBILITY.
  bool has_mm_with_nz = true;
  bool has_addmm_with_nz = true;
  /// Whether `scaled_dot_product_attention` has a fused kernel to call.
  bool has_fused_attention = true;
  /// The bytes that the allocator adds to each request.
  std::size_t padding = 32;
  /// The bytes of a vector core's buffer, or zero. Source: `ub_size` in CANN's platform_config.
  std::size_t unified_buffer = 0;
  /// How many a card has. Source: hicann/runtime, the pages of aclrtCreateStream and
  /// aclrtCreateEventWithFlag.
  int streams = 1984;
  int events = 65536;
  /// What HCCL reduces. Source: hicann/hccl, docs/zh/api_ref/comm_op_interface/HcclAllReduce.md.
  bool reduces_int16 = true;
  bool reduces_int64 = true;
  bool reduces_float64_and_uint64 = false;
  /// Whether MIN and MAX take int16, and not only SUM.
  bool compares_int16 = true;
  /// Whether the AVG of integers is defined. Source: ProcessGroupHCCL.cpp.
  bool averages_integers = false;
};

// Sources: Ascend/pytorch, in torch_npu/csrc: core/npu/NpuVariables.cpp, NPUCachingAllocator.cpp
// and sys_ctrl/npu_sys_ctrl.cpp, and framework/interface/EnvVariables.cpp; Ascend/op-plugin,
// op_plugin/ops/opapi/ScaledDotProductAttentionKernelNpuOpApi.cpp.
inline constexpr Family k910A{.name = "Ascend910A",
                              .index = 0,
                              .architecture = 1001,
                              .has_bfloat16 = false,
                              .saturates = true,
                              .uses_graph_compiler = true,
                              .uses_internal_formats = true,
                              .has_mm_with_nz = false,
                              .has_addmm_with_nz = false,
                              .has_fused_attention = false,
                              .streams = 2048,
                              .events = 65535,
                              .reduces_int16 = false};
inline constexpr Family k310P{.name = "Ascend310P",
                              .index = 1,
                              .architecture = 2002,
                              .has_bfloat16 = false,
                              .saturates = true,
                              .uses_graph_compiler = true,
                              .uses_internal_formats = true,
                              .has_addmm_with_nz = false,
                              .has_fused_attention = false,
                              .streams = 1024,
                              .events = 1023,
                              .reduces_int64 = false,
                              .compares_int16 = false};
inline constexpr Family k310B{.name = "Ascend310B",
                              .index = 2,
                              .architecture = 3002,
                              .saturates = true,
                              .uses_internal_formats = true,
                              .has_mm_with_nz = false,
                              .has_addmm_with_nz = false,
                              .streams = 512};
inline constexpr Family k910B{
    .name = "Ascend910B", .index = 3, .architecture = 2201, .unified_buffer = 196608};
inline constexpr Family k910_93{
    .name = "Ascend910_93", .index = 4, .architecture = 2201, .unified_buffer = 196608};
inline constexpr Family k950{.name = "Ascend950",
                             .index = 5,
                             .architecture = 3510,
                             .has_float8 = true,
                             .is_aclnn_only = true,
                             .padding = 0,
                             .unified_buffer = 253952,
                             .reduces_float64_and_uint64 = true,
                             .averages_integers = true};
/// For a real card whose name is not in the table. No kernel's list applies to it.
inline constexpr Family kUnknown{.name = "", .index = 6, .has_float8 = true};

inline constexpr std::array kFamilies = {&k910A, &k310P, &k310B, &k910B, &k910_93, &k950};

/// Such as "910B", as tables and reports name a family.
constexpr std::string_view short_name(const Family& family) {
  return family.name.substr(family.name.find_first_of("0123456789"));
}

}  // namespace foothill::chip
