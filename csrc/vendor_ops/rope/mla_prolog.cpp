// All that latent attention (MLA) does to a token before the attention itself.
// Sources: Ascend/op-plugin, docs/zh/custom_APIs/torch_npu/torch_npu-npu_mla_prolog_v3.md,
// op_plugin/ops/opapi/MlaPrologV*.cpp, and the formula in
// test/test_custom_ops/test_mla_prolog_v2.py.

#include <ATen/ops/rms_norm.h>
#include <c10/util/accumulate.h>

#include "vendor_ops/cache/paged.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/matmul/product.h"
#include "vendor_ops/quant/quantization.h"
#include "vendor_ops/rope/mla_prolog_limits.h"
#include "vendor_ops/rope/rotation.h"

namespace foothill::vendor_ops {
namespace {

bool is_prolog_v3(const Arguments& args) {
  return args.find("kc_scale") != nullptr;
}

bool is_int8(const Arguments& args, std::string_view name) {
  return args.tensor(name).scalar_type() == at::kChar;
}

/// With int8 tokens and an int8 cache, the query comes out in int8 too.
bool quantizes_query(const Arguments& args) {
  return is_int8(args, "token_x") && !args["quant_scale_ckv"].isNone();
}

PagedCache prolog_cache(const Arguments& args, std::string_view name) {
  return args.text("cache_mode") == "PA_NZ"
             ? PagedCache::nz_in_plain_shape(args, name)
             : PagedCache(args, name, PagedCache::PlaceAxis::kSecond);
}

Shapes infer_prolog(const Arguments& args) {
  const at::Tensor x = args.tensor("token_x");
  require(args, x.dim() == 2 || x.dim() == 3, "token_x should have two or three dimensions");
  require_rank(args, "weight_uk", 3);
  require_rank(args, "weight_dq", 2);
  require_rank(args, "rope_sin", x.dim());
  const at::Tensor up = args.tensor("weight_uk");
  const at::Tensor sin = args.tensor("rope_sin");
  const c10::SymIntArrayRef leading = x.sym_sizes().slice(0, x.dim() - 1);
  const c10::SymInt tokens = x.dim() == 2 ? x.sym_size(0) : x.sym_size(0) * x.sym_size(1);
  const auto for_each_token = [&](std::initializer_list<c10::SymInt> sizes, at::ScalarType dtype) {
    Shape shape(leading, dtype);
    shape.sizes.insert(shape.sizes.end(), sizes);
    return shape;
  };
  const Shape unused({is_prolog_v3(args) ? 0 : 1}, at::kFloat);
  Shapes shapes = {for_each_token({up.sym_size(0), up.sym_size(2)},
                                  quantizes_query(args) ? at::kChar : sin.scalar_type()),
                   for_each_token({up.sym_size(0), sin.sym_size(-1)}, sin.scalar_type()),
                   quantizes_query(args) ? Shape({tokens, up.sym_size(0), 1}, at::kFloat) : unused};
  if (is_prolog_v3(args)) {
    const at::ScalarType dtype = args.tensor("weight_uq_qr").scalar_type();
    const bool is_wanted = args.flag("query_norm_flag");
    shapes.push_back(is_wanted ? for_each_token({args.tensor("weight_dq").sym_size(1)}, dtype)
                               : Shape({0}, dtype));
    shapes.push_back(is_wanted && dtype == at::kChar ? Shape({tokens, 1}, at::kFloat) : unused);
  }
  return shapes;
}

void validate_prolog_modes(const Arguments& args) {
  refuse_small_floats(
      args, {args.tensor("token_x"), args.tensor("weight_uq_qr"), args.tensor("kv_cache")},
      {"token_x_dtype", "weight_dq_dtype", "weight_uq_qr_dtype", "weight_dkv_kr_dtype",
       "kv_cache_dtype"});
  const std::string& mode = args.text("cache_mode");
  not_implemented_if(args, mode != "PA_BSND" && mode != "PA_NZ",
                     "a cache_mode other than PA_BSND and PA_NZ");
  if (!is_prolog_v3(args)) {
    return;
  }
  not_implemented_if(args,
                     args.integer("kv_cache_quant_mode") > 2 ||
                         args.integer("ckvkr_repo_mode") != 0 ||
                         args.integer("quant_scale_repo_mode") != 0,
                     "a cache whose tokens hold their own scales");
  const std::int64_t weights =
      is_int8(args, "token_x") ? 2 : static_cast<std::int64_t>(is_int8(args, "weight_uq_qr"));
  require(args, args.integer("weight_quant_mode") == weights,
          "the dtypes of the arguments are those of weight_quant_mode=", weights);
  require(args, (args.integer("kv_cache_quant_mode") != 0) == is_int8(args, "kv_cache"),
          "kv_cache should be int8 if, and only if, kv_cache_quant_mode is not 0");
  require(args, !args["cache_index"].isNone(), "cache_index is required with a paged cache");
}

/// Checks an argument that may be int8, which it is exactly if it has a scale.
void validate_scaled(const Arguments& args, std::string_view name, std::string_view scale,
                     std::initializer_list<std::int64_t> counts) {
  require_dtype(args, name,
                {args[scale].isNone() ? args.tensor("rope_sin").scalar_type() : at::kChar});
  require_numel(args, scale, counts);
}

void validate_prolog(Arguments& args) {
  validate_prolog_modes(args);
  const at::Tensor x = args.tensor("token_x");
  const at::Tensor sin = args.tensor("rope_sin");
  const at::Tensor up = args.tensor("weight_uk");
  const std::int64_t tokens = c10::multiply_integers(x.sizes().slice(0, x.dim() - 1));
  const std::int64_t rank = args.tensor("weight_dq").size(1);
  const std::int64_t latent = up.size(2);
  const std::int64_t turned = sin.size(-1);
  const std::int64_t query_width = up.size(0) * (up.size(1) + turned);
  check_floats(args, "rope_sin");
  limit_dtype(args, "rope_sin", {at::kBFloat16});
  require(args, turned > 0 && turned % 2 == 0 && sin.numel() == tokens * turned,
          "rope_sin should have an even width, and a row for each token");
  require_shape(args, "rope_cos", sin.sizes());
  require_shape(args, "weight_dq", {x.size(-1), rank});
  require_shape(args, "weight_uq_qr", {rank, query_width});
  require_shape(args, "weight_dkv_kr", {x.size(-1), latent + turned});
  require_shape(args, "rmsnorm_gamma_cq", {rank});
  require_shape(args, "rmsnorm_gamma_ckv", {latent});
  require_numel(args, "smooth_scales_cq", {rank});
  require_numel(args, "cache_index", {tokens});
  check_indices(args, "cache_index", at::kLong);
  validate_scaled(args, "token_x", "dequant_scale_x", {tokens});
  validate_scaled(args, "weight_dq", "dequant_scale_w_dq", {rank});
  validate_scaled(args, "weight_uq_qr", "dequant_scale_w_uq_qr", {query_width});
  validate_scaled(args, "weight_dkv_kr", "dequant_scale_w_dkv_kr", {latent + turned});
  validate_scaled(args, "kv_cache", "quant_scale_ckv", {1, latent});
  validate_scaled(args, "kr_cache", "quant_scale_ckr", {1, turned});
  require_dtype(args, "weight_uk", {sin.scalar_type()});
  require_dtype(args, "weight_dq", {x.scalar_type()});
  require_dtype(args, "weight_dkv_kr", {x.scalar_type()});
  require(args,
          prolog_cache(args, "kv_cache").token_numel() == latent &&
              prolog_cache(args, "kr_cache").token_numel() == turned,
          "kv_cache and kr_cache should be [blocks, block_size, 1, width], with widths ", latent,
          " and ", turned);
  limit_mla_prolog(args, is_prolog_v3(args));
}

/// Rows, and their scales if they are int8.
struct PrologRows {
  at::Tensor values;
  at::Tensor scales;

  at::Tensor times(const Arguments& args, std::string_view weight, std::string_view scale) const {
    return Product{.x = values,
                   .weight = args.tensor(weight),
                   .scale = args.tensor(scale),
                   .token_scale = scales}
        .compute(args, at::kFloat);
  }
};

at::Tensor prolog_norm(const Arguments& args, const at::Tensor& x, std::string_view gamma,
                       std::string_view epsilon, std::string_view factor) {
  const at::Tensor normed =
      at::rms_norm(x, {x.size(1)}, args.tensor(gamma).to(x.scalar_type()), args.number(epsilon));
  return is_prolog_v3(args) ? normed.mul_(args.number(factor)) : normed;
}

void store_prolog_rows(const Arguments& args, std::string_view cache, std::string_view scale,
                       const at::Tensor& rows) {
  const at::Tensor factor = args.tensor(scale);
  prolog_cache(args, cache)
      .store(args, factor.defined() ? kInt8Target.round(rows.mul(factor.flatten())) : rows,
             args.integers("cache_index"));
}

PrologRows compressed_query(const Arguments& args, const PrologRows& tokens) {
  const at::Tensor normed = prolog_norm(args, tokens.times(args, "weight_dq", "dequant_scale_w_dq"),
                                        "rmsnorm_gamma_cq", "rmsnorm_epsilon_cq", "qc_qr_scale");
  if (!is_int8(args, "weight_uq_qr")) {
    return {.values = normed, .scales = {}};
  }
  const at::Tensor smooth = args.tensor("smooth_scales_cq");
  const Tensors rounded =
      kInt8Target.round_rows(smooth.defined() ? normed.mul_(smooth.flatten()) : normed);
  return {.values = rounded[0], .scales = rounded[1]};
}

Tensors mla_prolog(const Arguments& args) {
  const PrologRows tokens{.values = args.tensor("token_x").flatten(0, -2),
                          .scales = args.tensor("dequant_scale_x")};
  const at::Tensor cos = args.tensor("rope_cos").flatten(0, -2);
  const at::Tensor sin = args.tensor("rope_sin").flatten(0, -2);
  const at::Tensor up = args.tensor("weight_uk");

  const at::Tensor key = tokens.times(args, "weight_dkv_kr", "dequant_scale_w_dkv_kr");
  store_prolog_rows(args, "kv_cache", "quant_scale_ckv",
                    prolog_norm(args, key.narrow(1, 0, up.size(2)), "rmsnorm_gamma_ckv",
                                "rmsnorm_epsilon_ckv", "kc_scale"));
  store_prolog_rows(args, "kr_cache", "quant_scale_ckr",
                    deinterleaved_rope(key.slice(1, up.size(2)), cos, sin));

  const PrologRows compressed = compressed_query(args, tokens);
  const at::Tensor heads = compressed.times(args, "weight_uq_qr", "dequant_scale_w_uq_qr")
                               .unflatten(1, {up.size(0), up.size(1) + cos.size(1)});
  // The card keeps what goes into this product, and what comes out, in the dtype of the weight.
  const auto rounded_like_weight = [&](const at::Tensor& x) {
    return x.to(up.scalar_type()).to(heads.scalar_type());
  };
  const at::Tensor latent = rounded_like_weight(rounded_like_weight(heads.narrow(2, 0, up.size(1)))
                                                    .transpose(0, 1)
                                                    .bmm(up.to(heads.scalar_type()))
                                                    .transpose(0, 1));
  const at::Tensor turned =
      deinterleaved_rope(heads.slice(2, up.size(1)), cos.unsqueeze(1), sin.unsqueeze(1));
  const at::Tensor unused = heads.new_zeros({is_prolog_v3(args) ? 0 : 1});
  Tensors results = {latent, turned, unused};
  if (quantizes_query(args)) {
    const Tensors rounded = kInt8Target.round_rows(latent);
    results[0] = rounded[0];
    results[2] = rounded[1];
    // Attention adds the two parts' scores before it undoes both scales of the latent part.
    turned.mul_(args.tensor("quant_scale_ckv").flatten()[0]).div_(rounded[1].unsqueeze(2));
  }
  if (is_prolog_v3(args)) {
    const bool is_wanted = args.flag("query_norm_flag");
    results.push_back(is_wanted ? compressed.values : unused);
    results.push_back(is_wanted && compressed.scales.defined() ? compressed.scales : unused);
  }
  return results;
}

// NOLINTBEGIN(readability-redundant-parentheses): it misreads reference template parameters.
template <const std::string_view& Op, bool IsRope>
rules::Selection prolog_slots(c10::ArrayRef<c10::IValue> values) {
  const Arguments args = arguments_of(Op, values);
  return prolog_cache(args, IsRope ? "kr_cache" : "kv_cache")
      .at_slots(args.integers("cache_index"));
}

template <const std::string_view& Op>
void define_prolog(const char* schema, const char* doc) {
  define({
      .schema = schema,
      .doc = doc,
      .chips = a2_and_later(),
      .infer = infer_prolog,
      .validate = validate_prolog,
      .compute = mla_prolog,
      .accesses = rules::Op()
                      .indexes("kv_cache", prolog_slots<Op, false>)
                      .indexes("kr_cache", prolog_slots<Op, true>),
  });
}
// NOLINTEND(readability-redundant-parentheses)

constexpr std::string_view kPrologV2 = "npu_mla_prolog_v2";
constexpr std::string_view kPrologV3 = "npu_mla_prolog_v3";

void define_mla_prolog() {
  define_prolog<kPrologV3>(
      "npu_mla_prolog_v3(Tensor token_x, Tensor weight_dq, Tensor weight_uq_qr, "
      "Tensor weight_uk, Tensor weight_dkv_kr, Tensor rmsnorm_gamma_cq, "
      "Tensor rmsnorm_gamma_ckv, Tensor rope_sin, Tensor rope_cos, "
      "Tensor(a!) kv_cache, Tensor(b!) kr_cache, *, Tensor? cache_index=None, "
      "Tensor? dequant_scale_x=None, Tensor? dequant_scale_w_dq=None, "
      "Tensor? dequant_scale_w_uq_qr=None, Tensor? dequant_scale_w_dkv_kr=None, "
      "Tensor? quant_scale_ckv=None, Tensor? quant_scale_ckr=None, "
      "Tensor? smooth_scales_cq=None, Tensor? actual_seq_len=None, "
      "Tensor? k_nope_clip_alpha=None, float rmsnorm_epsilon_cq=1e-05, "
      "float rmsnorm_epsilon_ckv=1e-05, str cache_mode='PA_BSND', "
      "bool query_norm_flag=False, int weight_quant_mode=0, int kv_cache_quant_mode=0, "
      "int query_quant_mode=0, int ckvkr_repo_mode=0, int quant_scale_repo_mode=0, "
      "int tile_size=128, float qc_qr_scale=1.0, float kc_scale=1.0, "
      "int? token_x_dtype=None, int? weight_dq_dtype=None, "
      "int? weight_uq_qr_dtype=None, int? weight_dkv_kr_dtype=None, "
      "int? kv_cache_dtype=None) -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
      "Projects each token to its latent key, which goes to the two caches, and to the latent and "
      "the rope part of its query. Then scales, and the normed low-rank query.");
  // The vendor's schema does not mark the two arguments that it writes and returns.
  define_prolog<kPrologV2>(
      "npu_mla_prolog_v2(Tensor token_x, Tensor weight_dq, Tensor weight_uq_qr, Tensor weight_uk, "
      "Tensor weight_dkv_kr, Tensor rmsnorm_gamma_cq, Tensor rmsnorm_gamma_ckv, Tensor rope_sin, "
      "Tensor rope_cos, Tensor cache_index, Tensor(a!) kv_cache, Tensor(b!) kr_cache, *, "
      "Tensor? dequant_scale_x=None, Tensor? dequant_scale_w_dq=None, "
      "Tensor? dequant_scale_w_uq_qr=None, Tensor? dequant_scale_w_dkv_kr=None, "
      "Tensor? quant_scale_ckv=None, Tensor? quant_scale_ckr=None, Tensor? smooth_scales_cq=None, "
      "float rmsnorm_epsilon_cq=1e-05, float rmsnorm_epsilon_ckv=1e-05, str cache_mode='PA_BSND') "
      "-> (Tensor, Tensor, Tensor(a!), Tensor(b!), Tensor)",
      "As `npu_mla_prolog_v3`, with the two caches as its third and fourth results.");
}

const Registration kMlaProlog(define_mla_prolog);

}  // namespace
}  // namespace foothill::vendor_ops
