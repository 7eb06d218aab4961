// The first versions of dispatch and combine get the bounds of the second, which are no tighter.
// Sources: ops-transformer, mc2/moe_distribute_dispatch_v2 and mc2/moe_distribute_combine_v2, the
// files in op_host/op_tiling. Where their versions and the manual differ, the widest bound counts.

#include "vendor_ops/collective/exchange_limits.h"

#include <c10/util/env.h>

#include <algorithm>
#include <charconv>

#include "runtime/findings/hazards.h"
#include "vendor_ops/framework/checks.h"

namespace foothill::vendor_ops {
namespace {

constexpr std::int64_t kMebibyte = 1 << 20;
constexpr std::int64_t kCardsInAnA2Server = 8;

std::int64_t rounded_up(std::int64_t value, std::int64_t unit) {
  return (value + unit - 1) / unit * unit;
}

struct ExchangeSizes {
  ExchangeSizes(const Arguments& args, std::int64_t hidden)
      : hidden(hidden),
        tokens(args.tensor("expert_ids").size(0)),
        choices(args.tensor("expert_ids").size(1)),
        ranks(args.integer("ep_world_size")),
        experts(args.integer("moe_expert_num")),
        most_tokens(std::max(tokens, args.integer("global_bs") / ranks)),
        is_dispatch(args.find("x") != nullptr) {
    if (args.find("comm_alg") != nullptr) {
      algorithm = args.text("comm_alg");
    }
  }

  std::int64_t hidden;
  std::int64_t tokens;
  std::int64_t choices;
  std::int64_t ranks;
  std::int64_t experts;
  /// Of any rank.
  std::int64_t most_tokens;
  bool is_dispatch;
  std::string_view algorithm;
};

/// A hazard and no refusal, since a group's own `hccl_buffer_size` is not known here.
void check_hccl_buffer(const Arguments& args, std::int64_t bytes) {
  const std::string text = c10::utils::get_env("HCCL_BUFFSIZE").value_or("");
  std::int64_t mebibytes = 200;
  std::from_chars(text.data(), text.data() + text.size(), mebibytes);
  if (const std::int64_t needed = rounded_up(bytes, kMebibyte) / kMebibyte; needed > mebibytes) {
    runtime::hazards::warn(
        args.op(),
        c10::str("HCCL_BUFFSIZE is too SMALL, NEEDED_HCCL_BUFFSIZE = ", needed,
                 "MB, HCCL_BUFFSIZE=", mebibytes,
                 "MB. Raise it, unless the group's hccl_buffer_size is that large."),
        runtime::interpreter().current_site());
  }
}

void limit_layered_dispatch(const Arguments& args) {
  limit(args, !args["expert_scales"].isNone(),
        "expertScales is null. The algorithm 'hierarchy' needs expert_scales.");
}

/// Within one server the algorithm is always "fullmesh".
bool is_layered_on_a2(const Arguments& args, const ExchangeSizes& sizes) {
  if (sizes.ranks <= kCardsInAnA2Server) {
    return false;
  }
  if (sizes.algorithm.empty() || sizes.algorithm == "0") {
    return c10::utils::get_env("HCCL_INTRA_PCIE_ENABLE") == "1" &&
           c10::utils::get_env("HCCL_INTRA_ROCE_ENABLE") == "0";
  }
  limit(args, sizes.algorithm == "fullmesh" || sizes.algorithm == "hierarchy",
        "commAlg is not support. This chip has 'fullmesh' and 'hierarchy', but got '",
        sizes.algorithm, "'.");
  return sizes.algorithm == "hierarchy";
}

void limit_exchange_on_a2(const Arguments& args, const ExchangeSizes& sizes) {
  const bool is_layered = is_layered_on_a2(args, sizes);
  const std::int64_t max_tokens = is_layered ? 512 : 256;
  const std::int64_t max_experts = is_layered ? 512 : 1024;
  limit(args, sizes.hidden > 0 && sizes.hidden <= 10240 && sizes.hidden % 32 == 0,
        "hiddensize is invalid. It should be a multiple of 32, up to 10240, but got ", sizes.hidden,
        ".");
  limit(args, sizes.tokens > 0 && sizes.tokens <= max_tokens,
        "batchsize is invalid. A rank should have from 1 to ", max_tokens, " tokens, but has ",
        sizes.tokens, ".");
  limit(args, sizes.choices > 0 && sizes.choices <= 16,
        "k is invalid. A token should have from 1 to 16 experts, but has ", sizes.choices, ".");
  limit(args, sizes.ranks <= kCardsInAnA2Server || sizes.ranks % kCardsInAnA2Server == 0,
        "epWorldSize is invalid. Above 8 it should be a multiple of 8, but got ", sizes.ranks, ".");
  limit(args, sizes.experts <= max_experts, "moeExpertNum is invalid. It should be at most ",
        max_experts, ", but got ", sizes.experts, ".");
  if (!sizes.is_dispatch) {
    return;
  }
  if (is_layered) {
    limit_layered_dispatch(args);
    const std::int64_t token = (2 * sizes.hidden) + (16 * rounded_up(sizes.choices, 8));
    const std::int64_t slots = sizes.experts + (sizes.ranks / 4);
    check_hccl_buffer(args, (slots * rounded_up(sizes.most_tokens * token, 512)) + (8 * kMebibyte));
  } else {
    const std::int64_t rows =
        sizes.most_tokens * std::min(sizes.experts, sizes.choices * sizes.ranks);
    check_hccl_buffer(args, 2 * ((rows * 2 * sizes.hidden) + (2 * kMebibyte)));
  }
}

/// The least that any version asks for.
std::int64_t buffer_bytes_on_a3(const ExchangeSizes& sizes) {
  const std::int64_t row = 2 * sizes.hidden;
  if (sizes.algorithm == "hierarchy") {
    return (sizes.experts * sizes.most_tokens * row) + (404 * kMebibyte);
  }
  // A token travels with its scale and three indices. "fullmesh_v2" fills 480 of each 512 bytes.
  const std::int64_t payload = sizes.algorithm == "fullmesh_v2" ? 480 : 512;
  const std::int64_t sent = rounded_up(rounded_up(row, 32) + 44, payload) / payload * 512;
  return 2 * sizes.most_tokens * ((sent * sizes.experts) + (rounded_up(row, 512) * sizes.choices));
}

void limit_exchange_on_a3(const Arguments& args, const ExchangeSizes& sizes) {
  const bool is_layered = sizes.algorithm == "hierarchy";
  const bool is_second_mesh = sizes.is_dispatch && sizes.algorithm == "fullmesh_v2";
  const std::int64_t min_hidden = is_layered ? 1 : 1024;
  const std::int64_t max_tokens = is_layered || is_second_mesh ? 256 : 512;
  const std::int64_t max_choices = is_second_mesh ? 12 : 16;
  const std::int64_t max_experts = is_layered ? 512 : 1024;
  limit(args, sizes.ranks >= 2 && sizes.ranks <= 768,
        "epWorldSize is invalid, only support [2, 768], but got epWorldSize=", sizes.ranks, ".");
  limit(args, sizes.experts <= max_experts, "moeExpertNum is invalid, only support (0, ",
        max_experts, "], but got moeExpertNum=", sizes.experts, ".");
  limit(args, sizes.tokens > 0 && sizes.tokens <= max_tokens,
        "xDim0(BS) is invalid. Should be between [1, ", max_tokens,
        "], but got xDim0=", sizes.tokens, ". That is the number of this rank's tokens.");
  limit(args, sizes.hidden >= min_hidden && sizes.hidden <= 8192, "xShape dims1(H) should be in [",
        min_hidden, ", 8192], but got ", sizes.hidden, ". That is the hidden size.");
  limit(args, sizes.choices > 0 && sizes.choices <= max_choices,
        "expertIdShape's dim1(k) should be in (0, ", max_choices, "], but got ", sizes.choices,
        ".");
  if (!sizes.is_dispatch) {
    limit_dtype(args, "shared_expert_x", {args.tensor("expand_x").scalar_type()});
    return;
  }
  limit(args,
        sizes.algorithm.empty() || sizes.algorithm == "fullmesh_v1" || is_second_mesh || is_layered,
        "Attr commAlg is invalid. This chip has 'fullmesh_v1', 'fullmesh_v2' and 'hierarchy', but "
        "got '",
        sizes.algorithm, "'.");
  limit(args, args["x_active_mask"].isNone() || sizes.most_tokens == sizes.tokens,
        "Different bs on different rank cannot work when isActiveMask=true, globalBS=",
        args.integer("global_bs"), ", bs=", sizes.tokens, ", epWorldSize=", sizes.ranks,
        ". With x_active_mask, pad every rank to the same number of tokens.");
  limit_dtype(args, "scales", {at::kFloat});
  if (is_layered) {
    limit_layered_dispatch(args);
  }
  if (args.find("comm_alg") != nullptr) {  // The first version lays its buffer out otherwise.
    check_hccl_buffer(args, buffer_bytes_on_a3(sizes));
  }
}

}  // namespace

void limit_exchange(const Arguments& args, std::int64_t hidden) {
  if (runs_on({&chip::k910B})) {
    limit_exchange_on_a2(args, ExchangeSizes(args, hidden));
  } else if (runs_on({&chip::k910_93})) {
    limit_exchange_on_a3(args, ExchangeSizes(args, hidden));
  }
}

}  // namespace foothill::vendor_ops
