// Ops that are given the cosines and sines of each token.
// Sources: Ascend/op-plugin, docs/zh/custom_APIs/torch_npu/torch_npu-apply_rotary_pos_emb.md and
// torch_npu-npu_interleave_rope.md.

#include <ATen/ExpandUtils.h>

#include "runtime/base/context.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"
#include "vendor_ops/framework/manual.h"
#include "vendor_ops/rope/rotation.h"

namespace foothill::vendor_ops {
namespace {

void validate_angles(const Arguments& args, std::string_view name, std::int64_t rank) {
  const at::Tensor x = args.tensor(name);
  const at::Tensor cos = args.tensor("cos");
  require_rank(args, name, rank);
  require_rank(args, "cos", rank);
  require_shape(args, "sin", cos.sizes());
  require(args,
          cos.size(-1) > 0 && cos.size(-1) % 2 == 0 && cos.size(-1) <= x.size(-1) &&
              at::is_expandable_to(cos.sizes().slice(0, rank - 1), x.sizes().slice(0, rank - 1)),
          "cos of shape ", cos.sizes(), " should have an even width, and broadcast to ", name,
          " of shape ", x.sizes());
  limit_dtype(args, "cos", {x.scalar_type()});
  limit_dtype(args, "sin", {x.scalar_type()});
}

/// The kernel holds all heads of a token in a core's buffer: four times if no core has a second
/// token, and else five times. It widens bfloat16 to float32 there.
void limit_heads_of_a_token(const Arguments& args, const at::Tensor& query, const at::Tensor& cos) {
  constexpr std::int64_t kMaxHeads = 255;
  const auto& card = runtime::current_chip();
  const std::int64_t heads = query.size(-2) + args.tensor("key").size(-2);
  limit(args, heads <= kMaxHeads,
        "The sum of the N axis of input query and the N axis of input key must not exceed ",
        kMaxHeads, ", but got ", heads);
  const bool widens = query.scalar_type() == at::kBFloat16;
  const std::int64_t row = cos.size(-1) * query.element_size();
  const std::int64_t head = widens ? 2 * row : row;
  const bool is_short = cos.numel() <= card.vector_cores * cos.size(-1);
  const std::int64_t tables = (is_short ? 2 * row : 4 * row) + (widens ? 2 * head : 0);
  const std::int64_t most = (static_cast<std::int64_t>(card.family->unified_buffer) - tables) /
                            (is_short ? 4 * head : 5 * head);
  limit(args, heads <= most, "oneLoop is too large: query and key have ", heads,
        " heads together, and a core's buffer holds ", most,
        " for this dtype, width and number of tokens. Use npu_rotary_mul.");
}

/// Source: hicann/ops-transformer, posembedding/apply_rotary_pos_emb/op_host/
/// apply_rotary_pos_emb_tiling.cpp. Its versions of 2026 take tables narrower than a head.
void limit_apply_rope_on_a2(const Arguments& args) {
  const at::Tensor query = args.tensor("query");
  const at::Tensor key = args.tensor("key");
  const at::Tensor cos = args.tensor("cos");
  const std::string& layout = args.text("layout");
  limit(args, layout != "BNSD" && layout != "SBND", "layout should be BSND or TND, but got ",
        layout);
  const auto tokens = [](const at::Tensor& x) { return x.sizes().slice(0, x.dim() - 2); };
  limit(args, tokens(query) == tokens(cos) && tokens(key) == tokens(cos),
        "The batches and sequences of input query, key and cos should be equal, but their shapes "
        "are ",
        query.sizes(), ", ", key.sizes(), " and ", cos.sizes(), ". Expand cos and sin.");
  limit(args, cos.size(-2) == 1, "The N axis of input cos should be 1, but its shape is ",
        cos.sizes());
  limit(args, cos.size(-1) == 64 || cos.size(-1) == 128,
        "The last dim of input cos should be 64 or 128, but got ", cos.size(-1));
  limit_heads_of_a_token(args, query, cos);
  manual_says(args, args.text("rotary_mode") == "half", "this chip takes only rotary_mode='half'");
}

void validate_apply_rope(Arguments& args) {
  require_one_of(args, "rotary_mode", {"half", "quarter", "interleave"});
  check_floats(args, "query");
  for (const std::string_view name : {"query", "key"}) {
    validate_angles(args, name, args.text("layout") == "TND" ? 3 : 4);
  }
  require(args, args.text("rotary_mode") != "quarter" || args.tensor("cos").size(-1) % 4 == 0,
          "with rotary_mode='quarter', the width of cos should be a multiple of 4");
  const std::int64_t width = args.tensor("query").size(-1);
  limit(args, width == 64 || width == 128 || runs_on(only_950()),
        "the width of a head should be 64 or 128, but got ", width);
  if (runs_on(a2_and_a3())) {
    limit_apply_rope_on_a2(args);
  }
}

Tensors apply_rope(const Arguments& args) {
  const std::string& mode = args.text("rotary_mode");
  const RopePairs pairs = mode == "half"      ? RopePairs::kHalves
                          : mode == "quarter" ? RopePairs::kQuarters
                                              : RopePairs::kNeighbours;
  for (const at::Tensor& x : {args.tensor("query"), args.tensor("key")}) {
    x.copy_(rope(x, args.tensor("cos"), args.tensor("sin"), pairs));
  }
  return {};
}

void validate_interleave_rope(Arguments& args) {
  check_halves(args, "x");
  validate_angles(args, "x", 4);
  const std::int64_t width = args.tensor("x").size(3);
  require(args, args.tensor("cos").size(3) == width, "cos should be as wide as x");
  if (!runs_on(only_950())) {
    limit(args, width == 64, "the width of a head should be 64, but got ", width);
    limit(args, args.tensor("cos").size(1) == 1, "cos and sin should have one head");
    // Source: hicann/ops-transformer, interleave_rope_tiling.cpp.
    limit(args, args.tensor("cos").size(0) == args.tensor("x").size(0),
          "cos or sin batchSize must be the same as x batchSize. Expand them.");
  }
}

void define_rope_by_angle() {
  define({
      // The vendor's schema does not mark the two arguments that it writes and returns.
      .schema =
          "npu_apply_rotary_pos_emb(Tensor(a!) query, Tensor(b!) key, Tensor cos, Tensor sin, "
          "str layout='BSND', str rotary_mode='half') -> (Tensor(a!), Tensor(b!))",
      .doc = "Turns `query` and `key` by the given angles.",
      .validate = validate_apply_rope,
      .compute = apply_rope,
  });
  define({
      .schema = "npu_interleave_rope(Tensor x, Tensor cos, Tensor sin) -> Tensor",
      .doc = "`x` with its even channels moved before the odd ones, and then turned by halves.",
      .chips = a2_and_later(),
      .infer = [](const Arguments& args) -> Shapes { return {Shape(args.tensor("x"))}; },
      .validate = validate_interleave_rope,
      .compute = [](const Arguments& args) -> Tensors {
        return {deinterleaved_rope(args.tensor("x"), args.tensor("cos"), args.tensor("sin"))};
      },
      .refuses_backward = true,
  });
}

const Registration kRopeByAngle(define_rope_by_angle);

}  // namespace
}  // namespace foothill::vendor_ops
