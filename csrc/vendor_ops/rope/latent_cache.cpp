// The step of latent attention (MLA) that fills its two caches.
// Sources: Ascend/op-plugin, docs/zh/custom_APIs/torch_npu/torch_npu-npu_kv_rmsnorm_rope_cache.md,
// and op_plugin/ops/opapi/KvRmsNormRopeCacheNpuOpApi.cpp.

#include <ATen/ceil_div.h>

#include "vendor_ops/cache/paged.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/norm/norm.h"
#include "vendor_ops/quant/quantization.h"
#include "vendor_ops/rope/rotation.h"

namespace foothill::vendor_ops {
namespace {

/// The arguments that belong to one of the two caches.
struct LatentPart {
  std::string_view cache;
  std::string_view scale;
  std::string_view offset;
};
constexpr LatentPart kRopePart{"k_cache", "k_rope_scale", "k_rope_offset"};
constexpr LatentPart kNormedPart{"ckv_cache", "c_kv_scale", "c_kv_offset"};

/// In the mode "Norm", each sequence has a block of its own.
PagedCache latent_cache(const Arguments& args, const LatentPart& part) {
  const std::string& mode = args.text("cache_mode");
  if (mode.ends_with("NZ")) {
    return PagedCache::nz_in_plain_shape(args, part.cache);
  }
  return {args, part.cache,
          mode == "Norm" ? PagedCache::PlaceAxis::kLastButOne : PagedCache::PlaceAxis::kSecond};
}

/// How many consecutive tokens share an element of `index`.
std::int64_t tokens_in_an_index(const Arguments& args, const PagedCache& cache) {
  return args.text("cache_mode").starts_with("PA_BLK") ? cache.block_size() : 1;
}

std::vector<std::int64_t> latent_slots(const Arguments& args, const PagedCache& cache) {
  const at::Tensor kv = args.tensor("kv");
  const std::vector<std::int64_t> index = args.integers("index");
  const std::int64_t run = tokens_in_an_index(args, cache);
  const std::int64_t runs = at::ceil_div(kv.size(2), run);
  const bool is_paged = args.text("cache_mode") != "Norm";
  std::vector<std::int64_t> slots;
  for (std::int64_t batch = 0; batch < kv.size(0); ++batch) {
    for (std::int64_t token = 0; token < kv.size(2); ++token) {
      const std::int64_t first = index[(batch * runs) + (token / run)];
      require(args, is_paged || first < cache.block_size(), "index ", first,
              " is beyond the cache's length, ", cache.block_size());
      slots.push_back(first < 0 ? -1
                                : first + (is_paged ? token % run : batch * cache.block_size()));
    }
  }
  return slots;
}

Shapes infer_latent_cache(const Arguments& args) {
  require_rank(args, "kv", 4);
  require_rank(args, "gamma", 1);
  require_rank(args, "cos", 4);
  Shapes shapes(2, Shape(args.tensor("kv")));
  require_rank(args, "v", 4);
  if (const at::Tensor value = args.tensor("v"); value.defined()) {
    shapes[1].sizes[3] = value.sym_size(3);
  } else {
    shapes[0].sizes[3] = args.tensor("cos").sym_size(3);
    shapes[1].sizes[3] = args.tensor("gamma").sym_size(0);
  }
  return shapes;
}

void validate_latent_part(const Arguments& args, const LatentPart& part, std::int64_t width) {
  const at::Tensor kv = args.tensor("kv");
  const PagedCache cache = latent_cache(args, part);
  require(args, cache.token_numel() == width, part.cache, " of shape ",
          args.tensor(part.cache).sizes(), " should hold tokens of width ", width, " in the mode ",
          args.text("cache_mode"));
  require_dtype(args, part.cache, {args[part.scale].isNone() ? kv.scalar_type() : at::kChar});
  require_numel(args, part.scale, {width, 1});
  require_numel(args, part.offset, {width, 1});
  const std::int64_t run = tokens_in_an_index(args, cache);
  require_numel(args, "index", {kv.size(0) * at::ceil_div(kv.size(2), run)});
}

/// Source: hicann/ops-transformer, posembedding/kv_rms_norm_rope_cache/op_host/
/// kv_rms_norm_rope_cache_{base,ds}_tiling.cpp.
void limit_latent_caches_on_a2(const Arguments& args) {
  const at::Tensor turned = args.tensor(kRopePart.cache);
  const at::Tensor normed = args.tensor(kNormedPart.cache);
  limit(args,
        turned.dim() == 4 && normed.dim() == 4 &&
            turned.sizes().slice(0, 3) == normed.sizes().slice(0, 3),
        "k_cache and ckv_cache must have four dimensions, and the same sizes except for the last, "
        "but their shapes are ",
        turned.sizes(), " and ", normed.sizes());
  for (const LatentPart& part : {kRopePart, kNormedPart}) {
    if (const at::Tensor scale = args.tensor(part.scale); scale.defined()) {
      limit(args, args.text("cache_mode") != "Norm" || args.tensor("v").defined(),
            "CacheMode::Norm do not support quant! Use a paged cache_mode.");
      limit(args, scale.numel() != 1, "quant scale shape check failed. ", part.scale,
            " should have an element for each channel.");
    }
  }
}

void validate_latent_cache(Arguments& args) {
  require_one_of(args, "cache_mode",
                 {"Norm", "PA", "PA_BNSD", "PA_NZ", "PA_BLK_BNSD", "PA_BLK_NZ"});
  const at::Tensor kv = args.tensor("kv");
  const at::Tensor cos = args.tensor("cos");
  const std::int64_t normed = args.tensor("gamma").size(0);
  const std::int64_t turned = cos.size(3);
  check_halves(args, "kv");
  const at::Tensor value = args.tensor("v");
  not_implemented_if(args, value.defined() && kv.size(1) > 1, "several heads with v");
  require_shape(args, "kv",
                {kv.size(0), 1, kv.size(2), value.defined() ? normed : normed + turned});
  require_shape(args, "cos", {kv.size(0), 1, cos.size(2) == 1 ? 1 : kv.size(2), turned});
  require_shape(args, "sin", cos.sizes());
  require(args, turned > 0 && turned % 2 == 0, "cos should have an even width");
  check_indices(args, "index", at::kLong);
  for (const std::string_view name : {"gamma", "cos", "sin"}) {
    limit_dtype(args, name, {kv.scalar_type()});
  }
  if (value.defined()) {
    require_shape(args, "v", {kv.size(0), 1, kv.size(2), value.size(3)});
    require(args, turned <= normed, "cos should be at most as wide as kv");
    validate_latent_part(args, kRopePart, normed);
    validate_latent_part(args, kNormedPart, value.size(3));
    limit(args, normed == 192 && value.size(3) == 128,
          "with v, kv should have 192 columns and v 128");
  } else {
    validate_latent_part(args, kRopePart, turned);
    validate_latent_part(args, kNormedPart, normed);
    limit(args, (normed == 512 && turned == 64) || runs_on(only_950()),
          "gamma should have 512 elements and cos 64 columns, but got ", normed, " and ", turned);
  }
  if (!runs_on(only_950())) {
    limit_latent_caches_on_a2(args);
  }
}

void store_latent_part(const Arguments& args, const LatentPart& part, at::Tensor rows) {
  if (const at::Tensor scale = args.tensor(part.scale); scale.defined()) {
    rows = rows.mul(scale.flatten());
    const at::Tensor offset = args.tensor(part.offset);
    rows = kInt8Target.round(offset.defined() ? rows.add_(offset.flatten()) : rows);
  }
  const PagedCache cache = latent_cache(args, part);
  cache.store(args, rows, latent_slots(args, cache));
}

/// What goes to `k_cache` and to `ckv_cache`.
Tensors latent_parts(const Arguments& args) {
  const at::Tensor kv = args.tensor("kv");
  const at::Tensor gamma = args.tensor("gamma");
  const at::Tensor cos = args.tensor("cos");
  const at::Tensor normed = rms_normalize(args, kv.narrow(3, 0, gamma.size(0)), gamma)[0];
  if (const at::Tensor value = args.tensor("v"); value.defined()) {
    // Then `kv` is all key, and its first columns are turned after the norm.
    const at::Tensor first = normed.narrow(3, 0, cos.size(3));
    first.copy_(deinterleaved_rope(first, cos, args.tensor("sin")));
    return {normed, upcast(value)};
  }
  return {deinterleaved_rope(kv.slice(3, gamma.size(0)), cos, args.tensor("sin")), normed};
}

Tensors fill_latent_cache(const Arguments& args) {
  Tensors parts = latent_parts(args);
  store_latent_part(args, kRopePart, parts[0]);
  store_latent_part(args, kNormedPart, parts[1]);
  if (!args.flag("is_output_kv")) {  // A card leaves them uninitialised.
    for (at::Tensor& part : parts) {
      part = part.new_zeros(part.sizes());
    }
  }
  return parts;
}

// NOLINTBEGIN(readability-redundant-parentheses): it misreads reference template parameters.
template <const LatentPart& Part>
rules::Selection latent_slots_of(c10::ArrayRef<c10::IValue> values) {
  const Arguments args = arguments_of("npu_kv_rmsnorm_rope_cache", values);
  const PagedCache cache = latent_cache(args, Part);
  return cache.at_slots(latent_slots(args, cache));
}
// NOLINTEND(readability-redundant-parentheses)

void define_latent_cache() {
  define({
      // The vendor's schema does not mark the two arguments that it writes and returns.
      .schema = "npu_kv_rmsnorm_rope_cache(Tensor kv, Tensor gamma, Tensor cos, Tensor sin, "
                "Tensor index, Tensor(a!) k_cache, Tensor(b!) ckv_cache, *, "
                "Tensor? k_rope_scale=None, Tensor? c_kv_scale=None, Tensor? k_rope_offset=None, "
                "Tensor? c_kv_offset=None, Tensor? v=None, float epsilon=1e-5, "
                "str cache_mode='Norm', bool is_output_kv=False) "
                "-> (Tensor(a!), Tensor(b!), Tensor, Tensor)",
      .doc = "Writes the RMS norm of the first columns of `kv` to `ckv_cache`, and the rest, as by "
             "`npu_interleave_rope`, to `k_cache`. With `is_output_kv`, it also returns both.",
      .chips = a2_and_later(),
      .infer = infer_latent_cache,
      .validate = validate_latent_cache,
      .compute = fill_latent_cache,
      .accesses = rules::Op()
                      .indexes("k_cache", latent_slots_of<kRopePart>)
                      .indexes("ckv_cache", latent_slots_of<kNormedPart>),
  });
}

const Registration kLatentCache(define_latent_cache);

}  // namespace
}  // namespace foothill::vendor_ops
