// Sorts tokens by expert. What a card leaves uninitialised is zero here.

#include <ATen/ops/arange.h>
#include <ATen/ops/stack.h>

#include <limits>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

// The values of `quant_mode`, and of `expert_tokens_num_type`.
constexpr std::int64_t kUnquantized = -1;
constexpr std::int64_t kStaticInt8 = 0;
constexpr std::int64_t kDynamicInt8 = 1;
constexpr std::int64_t kCumulativeCounts = 0;
constexpr std::int64_t kPlainCounts = 1;
constexpr std::int64_t kCountsByExpert = 2;

struct Routing {
  explicit Routing(const Arguments& args)
      : experts(args.integer("expert_num")),
        capacity(args.integer("expert_capacity")),
        quantization(args.integer("quant_mode")),
        counts_type(args.integer("expert_tokens_num_type")),
        pads(args.integer("drop_pad_mode") == 1) {
    const std::vector<std::int64_t> range = args.integers("active_expert_range");
    require(args, range.empty() || range.size() == 2,
            "The length of list active_expert_range should be 2, current is ", range.size(), ".");
    require(args, experts > 0 || (!range.empty() && !pads && counts_type != kCountsByExpert),
            "expert_num should be positive, but got ", experts);
    first = range.empty() ? 0 : range[0];
    end = range.empty() ? experts : range[1];
    require(args, 0 <= first && first < end && (experts <= 0 || end <= experts),
            "active_expert_range should be a range of the ", experts, " experts, but got [", first,
            ", ", end, ")");
    require(args, !pads || capacity > 0,
            "with drop_pad_mode=1, expert_capacity should be positive, but got ", capacity);
  }

  std::int64_t experts;
  std::int64_t capacity;
  std::int64_t quantization;
  std::int64_t counts_type;
  bool pads;
  /// The active experts.
  std::int64_t first = 0;
  std::int64_t end = 0;
};

Shapes infer_routing(const Arguments& args) {
  require_rank(args, "x", 2);
  require_rank(args, "expert_idx", 2);
  const Routing routing(args);
  const at::Tensor x = args.tensor("x");
  const c10::SymInt choices = args.tensor("expert_idx").sym_numel();
  const std::int64_t active = args.integer("active_num");
  c10::SymInt rows = active > 0 ? choices.min(active) : choices;
  Shape expanded({rows, x.sym_size(1)},
                 routing.quantization == kUnquantized ? x.scalar_type() : at::kChar);
  if (routing.pads) {
    rows = routing.experts * routing.capacity;
    expanded.sizes = {routing.experts, routing.capacity, x.sym_size(1)};
  }
  const Shape counts = routing.counts_type == kCountsByExpert
                           ? Shape({routing.experts, 2}, at::kLong)
                           : Shape({routing.end - routing.first}, at::kLong);
  return {expanded, Shape({choices}, at::kInt), counts, Shape({rows}, at::kFloat)};
}

void validate_routing_scale(const Arguments& args, const Routing& routing) {
  const at::Tensor x = args.tensor("x");
  const at::Tensor scale = args.tensor("scale");
  if (routing.quantization == kUnquantized) {
    require_shape(args, "scale", {x.size(0)});
  } else if (routing.quantization == kStaticInt8) {
    require(args, scale.defined() && args.tensor("offset").defined(),
            "static quantization needs scale and offset");
    require_shape(args, "scale", {1});
    require_shape(args, "offset", {1});
  } else if (scale.defined() && x.numel() > 0 && scale.sizes() != c10::IntArrayRef{1, x.size(1)}) {
    require_shape(args, "scale", {routing.end - routing.first, x.size(1)});
  }
  limit_dtype(args, "scale", {at::kFloat});
  limit_dtype(args, "offset", {at::kFloat});
}

/// Source: ops-transformer, moe/moe_init_routing_v3/op_host/moe_init_routing_v3_tiling.cpp.
void limit_routing(const Arguments& args, const Routing& routing) {
  const std::int64_t tokens = args.tensor("x").size(0);
  // Without tokens, torch_npu calls no kernel.
  if (tokens == 0 || !runs_on(a2_and_a3())) {
    return;
  }
  limit(args, routing.experts > 0,
        "expert_num should be greater than 0, even with active_expert_range, but got ",
        routing.experts, ".");
  const std::int64_t most = routing.counts_type == kCountsByExpert ? 5120 : 10240;
  limit(args, routing.end <= most, "expert_end should be less than or equal to ", most,
        ", but got ", routing.end, ".");
  if (routing.pads) {
    limit(args, routing.capacity <= tokens, "expert_capacity should be at most the ", tokens,
          " rows of x, but got ", routing.capacity, ".");
    limit(args, !args.flag("expert_tokens_num_flag") || routing.counts_type == kPlainCounts,
          "expert_tokens_num_type should be 1 when drop_pad_mode is 1 and expert_tokens_num_flag "
          "is true, but got ",
          routing.counts_type, ".");
  } else {
    limit(args, args.integer("active_num") >= -1,
          "active_num should be greater than or equal to -1, but got ", args.integer("active_num"),
          ".");
  }
}

void validate_routing(Arguments& args) {
  const auto require_below = [&](std::string_view name, std::int64_t end) {
    const std::int64_t value = args.integer(name);
    require(args, 0 <= value && value < end, name, " should be from 0 to ", end - 1, ", but got ",
            value);
  };
  require_below("drop_pad_mode", 2);
  require_below("row_idx_type", 2);
  require_below("expert_tokens_num_type", 3);
  const Routing routing(args);
  not_implemented_if(args,
                     routing.quantization < kUnquantized || routing.quantization > kDynamicInt8,
                     "a quant_mode other than -1, 0 and 1");
  not_implemented_if(args, !args["x_dtype"].isNone(), "x_dtype");
  require(args,
          !routing.pads ||
              (routing.end - routing.first == routing.experts && args.integer("row_idx_type") == 0),
          "drop_pad_mode=1 needs every expert to be active, and row_idx_type=0");
  require_shape(args, "expert_idx", {args.tensor("x").size(0), args.tensor("expert_idx").size(1)});
  require_dtype(args, "expert_idx", {at::kInt, at::kLong});
  limit_dtype(args, "expert_idx", {at::kInt});
  limit_dtype(args, "x", {at::kFloat, at::kHalf, at::kBFloat16, at::kChar});
  validate_routing_scale(args, routing);
  limit_routing(args, routing);
}

/// The counts of the active experts, in the form that was asked for.
at::Tensor reported_counts(const Routing& routing, const at::Tensor& counts) {
  if (routing.counts_type != kCountsByExpert) {
    return routing.counts_type == kCumulativeCounts && !routing.pads ? counts.cumsum(0) : counts;
  }
  const at::Tensor busy = counts.nonzero().view(-1);
  const at::Tensor pairs = counts.new_zeros({routing.experts, 2});
  pairs.narrow(0, 0, busy.numel())
      .copy_(at::stack({busy.add(routing.first), counts.take(busy)}, 1));
  return pairs;
}

/// The rows of these tokens for these active experts, and a scale for each, if there is one.
std::pair<at::Tensor, at::Tensor> routed_rows(const Arguments& args, const Routing& routing,
                                              const at::Tensor& tokens, const at::Tensor& experts) {
  const at::Tensor scale = args.tensor("scale");
  const at::Tensor rows = args.tensor("x").index_select(0, tokens);
  if (routing.quantization == kUnquantized) {
    return {rows, scale.defined() ? scale.index_select(0, tokens) : scale};
  }
  const at::Tensor wide = rows.to(at::kFloat);
  at::Tensor steps;
  if (routing.quantization == kStaticInt8) {
    wide.mul_(scale).add_(args.tensor("offset"));
  } else {
    if (scale.defined() && wide.numel() > 0) {
      wide.mul_(scale.size(0) == 1 ? scale : scale.index_select(0, experts));
    }
    steps = wide.abs().amax(1).div_(127);
    wide.div_(steps.unsqueeze(1)).nan_to_num_();
  }
  return {wide.round_().clamp_(-128, 127).to(at::kChar), steps};
}

Tensors route(const Arguments& args) {
  const Routing routing(args);
  const at::Tensor given = args.tensor("expert_idx");
  const std::int64_t size = infer_routing(args)[3].sizes[0].expect_int();

  // The choices of active experts sort first.
  const at::Tensor ids = given.reshape(-1).to(at::kLong).sub(routing.first);
  ids.masked_fill_(ids.lt(0), std::numeric_limits<std::int64_t>::max());
  const auto [sorted, order] = ids.sort(/*stable=*/true, 0, /*descending=*/false);
  const auto active = sorted.lt(routing.end - routing.first).sum().item<std::int64_t>();
  const at::Tensor experts = sorted.narrow(0, 0, active);
  const at::Tensor choices = order.narrow(0, 0, active);
  const at::Tensor counts = experts.bincount({}, routing.end - routing.first);

  at::Tensor rows = at::arange(active, ids.options());
  if (routing.pads) {
    const at::Tensor rank = rows.sub(counts.cumsum(0).sub_(counts).take(experts));
    rows = rank.add(experts, routing.capacity).masked_fill_(rank.ge(routing.capacity), -1);
  }
  const at::Tensor kept = rows.ge(0).logical_and_(rows.lt(size)).nonzero().view(-1);
  const auto [values, scales] = routed_rows(
      args, routing, choices.take(kept).div(given.size(1), "floor"), experts.take(kept));
  const at::Tensor expanded =
      values.new_zeros({size, values.size(1)}).index_put_({rows.take(kept)}, values);
  const at::Tensor expanded_scale = values.new_zeros({size}, at::kFloat);
  if (scales.defined()) {
    expanded_scale.index_copy_(0, rows.take(kept), scales.to(at::kFloat));
  }

  const at::Tensor row_index = args.integer("row_idx_type") == 1
                                   ? order
                                   : ids.new_full(ids.sizes(), -1).index_copy_(0, choices, rows);
  const at::Tensor reported = reported_counts(routing, counts);
  return {expanded, row_index, args.flag("expert_tokens_num_flag") ? reported : reported.zero_(),
          expanded_scale};
}

void define_init_routing() {
  define({
      .schema = "npu_moe_init_routing_v2(Tensor x, Tensor expert_idx, *, Tensor? scale=None, "
                "Tensor? offset=None, int active_num=-1, int expert_capacity=-1, "
                "int expert_num=-1, int drop_pad_mode=0, int expert_tokens_num_type=0, "
                "bool expert_tokens_num_flag=False, int quant_mode=-1, "
                "int[2] active_expert_range=[], int row_idx_type=0, int? x_dtype=None) "
                "-> (Tensor, Tensor, Tensor, Tensor)",
      .doc = "The tokens sorted by expert, their rows, the experts' counts, and scales. It can "
             "drop, pad and quantize to int8.",
      .infer = infer_routing,
      .validate = validate_routing,
      .compute = route,
  });
}

const Registration kInitRouting(define_init_routing);

}  // namespace
}  // namespace foothill::vendor_ops
