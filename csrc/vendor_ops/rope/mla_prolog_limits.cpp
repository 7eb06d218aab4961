// Source: hicann/ops-transformer, attention/mla_prolog/op_host/mla_prolog_tiling_check.cpp, in its
// versions of 2026. Their sizes are those of the manual of `npu_mla_prolog_v3`.

#include "vendor_ops/rope/mla_prolog_limits.h"

#include <algorithm>
#include <bit>

#include "rules/formats.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"
#include "vendor_ops/framework/manual.h"

namespace foothill::vendor_ops {
namespace {

/// `symbol` is the vendor's name for the size of that axis.
void limit_prolog_size(const Arguments& args, std::string_view symbol, std::string_view name,
                       std::int64_t axis, c10::IntArrayRef allowed) {
  const std::int64_t size = args.tensor(name).size(axis);
  limit(args, std::ranges::find(allowed, size) != allowed.end(), symbol, " allows only ", allowed,
        ", got ", size, ". It is axis ", axis, " of ", name, '.');
}

void limit_prolog_sizes(const Arguments& args, bool is_v3) {
  constexpr std::int64_t kMaxHeads = 128;
  constexpr std::int64_t kBlockStep = 16;
  constexpr std::int64_t kMaxBlock = 1024;
  limit_prolog_size(args, "He", "weight_dq", 0,
                    {1024, 2048, 3072, 4096, 5120, 6144, 7168, 7680, 8192});
  if (is_v3) {
    limit_prolog_size(args, "Hcq", "weight_dq", 1, {1536, 2048});
    limit_prolog_size(args, "D", "weight_uk", 1, {128, 192});
  } else {
    limit_prolog_size(args, "Hcq", "weight_dq", 1, {1536});
    limit_prolog_size(args, "D", "weight_uk", 1, {128});
  }
  limit_prolog_size(args, "Hckv", "weight_uk", 2, {512});
  limit_prolog_size(args, "Dr", "rope_sin", -1, {64});
  const std::int64_t heads = args.tensor("weight_uk").size(0);
  limit(args, heads <= kMaxHeads, "N size should be within [1, 128], but got ", heads, " heads");
  // Some versions of the kernel refuse other counts, and some take them.
  manual_says(args, std::has_single_bit(static_cast<std::uint64_t>(heads)),
              "the number of heads must be a power of two");
  const std::int64_t block = args.tensor("kv_cache").size(1);
  limit(args, block % kBlockStep == 0 && block <= kMaxBlock,
        "BlockSize must be within [16, 1024] and a multiple of 16, but got ", block);
}

void limit_prolog_scales(const Arguments& args) {
  for (const std::string_view name :
       {"dequant_scale_x", "dequant_scale_w_dq", "dequant_scale_w_uq_qr", "dequant_scale_w_dkv_kr",
        "smooth_scales_cq"}) {
    if (const at::Tensor scale = args.tensor(name); scale.defined()) {
      const bool is_column = name == "dequant_scale_x";
      limit(args, scale.dim() == 2 && scale.size(is_column ? 1 : 0) == 1, name,
            " should have shape ", is_column ? "[tokens, 1]" : "[1, channels]", ", but got ",
            scale.sizes());
      limit_dtype(args, name, {at::kFloat});
    }
  }
}

}  // namespace

void limit_mla_prolog(const Arguments& args, bool is_v3) {
  limit_prolog_sizes(args, is_v3);
  if (runs_on(only_950())) {
    return;
  }
  for (const std::string_view name : {"rmsnorm_gamma_cq", "rmsnorm_gamma_ckv", "rope_cos"}) {
    limit_dtype(args, name, {at::kBFloat16});
  }
  limit_prolog_scales(args);
  // The kernel refuses other formats. This only warns, since a cast inside a compiled graph leaves
  // no label.
  for (const std::string_view name : {"weight_dq", "weight_uq_qr", "weight_dkv_kr"}) {
    manual_says(args, rules::formats::is_nz(args.tensor(name)),
                "weight_dq, weight_uq_qr and weight_dkv_kr must have the format FRACTAL_NZ, which "
                "npu_format_cast(weight, 29) gives");
  }
}

}  // namespace foothill::vendor_ops
