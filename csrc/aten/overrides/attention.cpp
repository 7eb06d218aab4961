// `scaled_dot_product_attention` takes the card's route: its fused op where that can be used, and
// otherwise the plain formula. Under `--limits off` it takes the CPU's. The vendor has a third
// route, to its inference op, which no call reaches: the first takes all that it would.
// Source: Ascend/op-plugin, op_plugin/ops/opapi/ScaledDotProductAttentionKernelNpuOpApi.cpp.

#include <ATen/Context.h>
#include <ATen/SDPBackend.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_fused_sdp_choice_native.h>
#include <ATen/ops/_scaled_dot_product_attention_math.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros_like.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <string>

#include "aten/overrides/override.h"
#include "aten/register.h"
#include "rules/compatible_impl.h"
#include "rules/limits.h"
#include "runtime/base/context.h"
#include "runtime/findings/allowances.h"

namespace foothill::aten {
namespace {

constexpr std::int64_t kMostHeads = 2048;
constexpr std::int64_t kWidestHead = 512;
constexpr std::int64_t kWidestCompatibleHead = 256;
constexpr std::int64_t kCausalMaskSide = 2048;
constexpr std::int64_t kEveryToken = 2147483647;
constexpr std::int64_t kCausalFromTopLeft = 2;
/// The value of `inner_precise` with which a row that sees no key gives zeros.
constexpr std::int64_t kHandlesEmptyRows = 2;

/// One call of `scaled_dot_product_attention`.
struct Attention {
  explicit Attention(const OverriddenCall& call)
      : query(call.tensor("query")),
        key(call.tensor("key")),
        value(call.tensor("value")),
        mask(call.tensor("attn_mask")),
        dropout(call["dropout_p"].toDouble()),
        is_causal(call["is_causal"].toBool()),
        scale(call["scale"].toOptional<double>()),
        enable_gqa(call["enable_gqa"].toBool()) {}

  bool any_of(const auto& holds) const { return holds(query) || holds(key) || holds(value); }

  /// Whether PyTorch refuses the call on every device. Its own kernel then says why.
  bool is_malformed() const {
    return any_of([&](const at::Tensor& each) {
      return !each.defined() || each.dim() < 2 || each.dtype() != query.dtype() ||
             each.device() != query.device();
    });
  }

  /// Why the card does not use its fused op, or null if it does.
  const char* why_not_fused() const {
    if (!runtime::current_chip().family->has_fused_attention) {
      return "this chip has no fused attention";
    }
    if ((rules::dtype_bit(query.scalar_type()) & (rules::kHalves | rules::kF32)) == 0) {
      return "the dtype is not float16, bfloat16 or float32";
    }
    if (query.scalar_type() == at::kFloat &&
        any_of([](const at::Tensor& each) { return each.sym_size(-1) % 4 != 0; })) {
      return "in float32, the width of a head is no multiple of 4";
    }
    if (mask.defined() && mask.scalar_type() != at::kBool) {
      return "the mask is not bool";
    }
    if (any_of([](const at::Tensor& each) { return each.dim() != 4; })) {
      return "query, key and value do not all have four dimensions";
    }
    if (rules::uses_compatible_impl()) {
      if (at::globalContext().userEnabledMathSDP() && !at::globalContext().userEnabledFlashSDP()) {
        return "the math backend was asked for";
      }
      if (any_of([](const at::Tensor& each) { return each.sym_size(3) > kWidestCompatibleHead; })) {
        return "a head is wider than 256, with the compatible implementation";
      }
    }
    if (query.sym_size(1) > kMostHeads || query.sym_size(3) > kWidestHead) {
      return "there are more than 2048 heads, or one is wider than 512";
    }
    if (key.sym_size(1) == 0 || query.sym_size(1) == 0 ||
        query.sym_size(1) % key.sym_size(1) != 0) {
      return "the heads of query are no multiple of those of key";
    }
    return nullptr;
  }

  /// The card's words against a call that the CPU takes, or nothing.
  std::string refusal(bool is_fused) const {
    if (mask.defined() && mask.scalar_type() != at::kBool && mask.dtype() != query.dtype()) {
      return c10::str(
          "Expected attn_mask dtype to be bool or to match query dtype, but got attn_mask.dtype: ",
          mask.dtype(), " and  query.dtype: ", query.dtype(),
          " instead.\nERR01007 OPS feature not supported");
    }
    if (mask.defined() && is_causal) {
      return is_fused ? "The attn_mask should be none when is_causal is true, but got 1-value"
                      : "_scaled_dot_product_attention: Explicit attn_mask should not be set when "
                        "is_causal=True";
    }
    if (is_fused && dropout == 1) {
      return "The keep_prob value must be in range of (0, 1], but got 0";
    }
    return {};
  }

  /// Whether the fused op has the shapes that it needs. PyTorch also broadcasts them, and what the
  /// card does then is not known.
  bool needs_no_broadcast() const {
    return query.sym_size(0) == key.sym_size(0) && query.sym_size(3) == key.sym_size(3) &&
           key.sym_sizes().slice(0, 3) == value.sym_sizes().slice(0, 3);
  }

  /// The fused op's mask, which is true where a key is excluded.
  c10::IValue excluded() const {
    if (is_causal) {
      // The card builds this in every call, and keeps it for backward. Only its memory matters
      // here: see Note [Attention for SDPA].
      return at::empty({kCausalMaskSide, kCausalMaskSide}, query.options().dtype(at::kBool));
    }
    if (!mask.defined()) {
      return {};
    }
    const std::array<c10::SymInt, 4> scores = {query.sym_size(0), query.sym_size(1),
                                               query.sym_size(2), key.sym_size(2)};
    const auto is = [&](c10::SymIntArrayRef shape) { return mask.sym_sizes() == shape; };
    const bool stays = mask.dim() < 2 || mask.dim() > 4 || is({scores[2], scores[3]}) ||
                       is({1, 1, scores[2], scores[3]}) || is({scores[0], 1, scores[2], scores[3]});
    return (stays ? mask : mask.expand_symint(scores)).logical_not();
  }

  at::Tensor fused() const {
    static const auto op =
        c10::Dispatcher::singleton().findSchemaOrThrow("npu::npu_fusion_attention_v3", "");
    const auto concrete = [&](int dim) {
      return query.sym_size(dim).guard_int(__FILE__, __LINE__);
    };
    const c10::IValue none;
    Stack stack = {
        query,
        key,
        value,
        /*head_num=*/concrete(1),
        /*input_layout=*/"BNSD",
        /*pse=*/none,
        /*padding_mask=*/none,
        /*atten_mask=*/excluded(),
        scale ? *scale : 1 / std::sqrt(concrete(3)),
        /*keep_prob=*/1 - dropout,
        /*pre_tockens=*/kEveryToken,
        /*next_tockens=*/is_causal ? 0 : kEveryToken,
        /*inner_precise=*/mask.defined() && query.sym_size(2) > 1 ? kHandlesEmptyRows : 0,
        /*prefix=*/none,
        /*actual_seq_qlen=*/none,
        /*actual_seq_kvlen=*/none,
        /*sparse_mode=*/is_causal ? kCausalFromTopLeft : 0,
        /*gen_mask_parallel=*/true,
        /*sync=*/false,
        /*softmax_layout=*/"sdpa",
        /*sink=*/none};
    op.callBoxed(stack);
    return std::move(stack[0]).toTensor();
  }

  at::Tensor by_formula() const {
    std::optional<at::Tensor> bias;
    if (mask.defined()) {
      bias = mask.scalar_type() != at::kBool
                 ? mask
                 : at::zeros_like(mask, query.dtype())
                       .masked_fill_(mask.logical_not(), -std::numeric_limits<double>::infinity());
    }
    return std::get<0>(at::_scaled_dot_product_attention_math(
        query, key, value, bias, dropout, is_causal, std::nullopt, scale, enable_gqa));
  }

  at::Tensor query;
  at::Tensor key;
  at::Tensor value;
  at::Tensor mask;
  double dropout;
  bool is_causal;
  std::optional<double> scale;
  bool enable_gqa;
};

std::optional<Stack> attend_as_the_card(const OverriddenCall& call) {
  const Attention attention(call);
  if (attention.is_malformed() || runtime::is_allowed(call.op.name)) {
    return std::nullopt;
  }
  const char* const why_not_fused = attention.why_not_fused();
  if (const std::string words = attention.refusal(why_not_fused == nullptr); !words.empty()) {
    call.refuse(words);
    return std::nullopt;
  }
  const bool is_fused = why_not_fused == nullptr && attention.needs_no_broadcast();
  if (rules::checks_limits()) {
    rules::check_limits(call.op, call.arguments);
    if (why_not_fused != nullptr) {
      rules::differs(call.op.name,
                     c10::str("The card computes it by the plain formula, and holds the whole "
                              "matrix of scores, since ",
                              why_not_fused, "."));
    } else if (!attention.enable_gqa && attention.key.sym_size(1) != 1 &&
               attention.key.sym_size(1) != attention.query.sym_size(1)) {
      rules::note_not_portable(call.op.name, "fewer heads of key than of query without enable_gqa");
    }
  }
  const rules::CheckDepthScope unchecked(rules::CheckDepth::kExempt);
  return Stack{is_fused ? attention.fused() : attention.by_formula()};
}

/// PyTorch's own kernel asks this. It runs where the override steps aside, and then in an exempt
/// scope, and also under vmap, where the plain formula keeps the CPU's op out of the program.
std::int64_t choose_attention(const at::Tensor& query, const at::Tensor& key,
                              const at::Tensor& value, const std::optional<at::Tensor>& mask,
                              double dropout, bool is_causal, std::optional<double> scale,
                              bool enable_gqa) {
  return rules::gives_card_results()
             ? static_cast<std::int64_t>(at::SDPBackend::math)
             : at::native::_fused_sdp_choice_cpp(query, key, value, mask, dropout, is_causal, scale,
                                                 enable_gqa);
}

/// "No" keeps TransformerEncoder from building a nested tensor out of a padded batch.
bool mask_is_left_aligned(const at::Tensor& /*input*/, const at::Tensor& /*mask*/) {
  return false;
}

}  // namespace

void register_attention(torch::Library& library) {
  register_override(library, "scaled_dot_product_attention", attend_as_the_card);
  // It reads only metadata, so it gets the tensors themselves: under vmap or FakeTensor there
  // are no bytes to alias.
  at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(choose_attention);
  library.impl("_fused_sdp_choice", TORCH_FN(choose_attention));
  library.impl("_nested_tensor_from_mask_left_aligned", TORCH_FN(mask_is_left_aligned));
}

}  // namespace foothill::aten
