// Dispatch sends each token to the ranks that hold its experts, and combine brings the experts'
// results back. Every shape here is fixed and the host reads no value, so a graph can hold both.
// Sources: Ascend/op-plugin, op_plugin/ops/opapi/MoeDistribute*.cpp, and the manual's pages for
// npu_moe_distribute_dispatch_v2 and npu_moe_distribute_combine_v2.

#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>

#include "vendor_ops/collective/exchange_limits.h"
#include "vendor_ops/collective/group.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/quant/quantization.h"

namespace foothill::vendor_ops {
namespace {

constexpr std::int64_t kDispatchInInt8 = 2;

/// The sizes of one exchange. A choice is one of a token's `k` experts.
struct ExpertExchange {
  explicit ExpertExchange(const Arguments& args)
      : ranks(args.integer("ep_world_size")), rank(args.integer("ep_rank_id")) {
    require_rank(args, "expert_ids", 2);
    require(args, 0 <= rank && rank < ranks, "ep_rank_id should be in [0, ep_world_size), but got ",
            rank, " and ", ranks);
    not_implemented_if(args, args.integer("shared_expert_rank_num") != 0,
                       "ranks for shared experts");
    const std::int64_t all_experts = args.integer("moe_expert_num");
    require(args, all_experts > 0 && all_experts % ranks == 0,
            "moe_expert_num should be a positive multiple of ep_world_size, but got ", all_experts,
            " and ", ranks);
    experts = all_experts / ranks;
    const at::Tensor ids = args.tensor("expert_ids");
    const std::int64_t all_tokens = args.integer("global_bs");
    most_tokens = all_tokens == 0 ? ids.sym_size(0) : all_tokens / ranks;
    capacity = most_tokens * ranks * ids.sym_size(1).min(experts);
  }

  std::int64_t ranks;
  std::int64_t rank;
  /// On each rank.
  std::int64_t experts = 0;
  c10::SymInt most_tokens;
  /// The most choices that one rank can receive.
  c10::SymInt capacity;
};

void validate_exchange(const Arguments& args) {
  const ExpertExchange exchange(args);
  const at::Tensor ids = args.tensor("expert_ids");
  not_implemented_with(args,
                       {"elastic_info", "performance_info", "y_dtype", "x_dtype", "scales_dtype"});
  not_implemented_if(args, args.integer("tp_world_size") > 1, "a tensor-parallel group");
  for (const std::string_view name : {"copy_expert_num", "const_expert_num", "comm_quant_mode"}) {
    not_implemented_if(args, args.find(name) != nullptr && args.integer(name) != 0, name);
  }
  require(args,
          args.integer("global_bs") % exchange.ranks == 0 && exchange.most_tokens >= ids.size(0),
          "global_bs should be 0, or ep_world_size times the most tokens of any rank, but got ",
          args.integer("global_bs"), " with ", ids.size(0), " tokens here");
  check_indices(args, "expert_ids", at::kInt);
  require_shape(args, "expert_scales", ids.sizes());
  limit_dtype(args, "expert_scales", {at::kFloat});
  require_dtype(args, "x_active_mask", {at::kBool});
  if (const at::Tensor mask = args.tensor("x_active_mask"); mask.defined()) {
    require_shape(args, "x_active_mask", ids.sizes().slice(0, mask.dim() == 1 ? 1 : 2));
  }
}

/// A matrix with a row for each token, from all ranks. Each is padded to the most tokens.
at::Tensor from_all_ranks(const Arguments& args, const ExpertExchange& exchange,
                          const at::Tensor& rows, const at::Scalar& padding) {
  const std::int64_t missing = exchange.most_tokens.expect_int() - rows.size(0);
  return all_gather(args, at::constant_pad_nd(rows, {0, 0, 0, missing}, padding), exchange.ranks);
}

/// Which of all ranks' choices this rank receives, and in what order: by expert, and then by
/// source. Dispatch and combine each work this out, so neither needs the other's bookkeeping.
struct ReceivedChoices {
  ReceivedChoices(const Arguments& args, const ExpertExchange& exchange) {
    at::Tensor ids = args.tensor("expert_ids");
    if (const at::Tensor mask = args.tensor("x_active_mask"); mask.defined()) {
      ids = ids.masked_fill((mask.dim() == 1 ? mask.unsqueeze(1) : mask).logical_not(), -1);
    }
    experts =
        from_all_ranks(args, exchange, ids, -1).flatten().sub(exchange.rank * exchange.experts);
    is_foreign = experts.lt(0).logical_or_(experts.ge(exchange.experts));
    order = experts.masked_fill_(is_foreign, exchange.experts).argsort(/*stable=*/true);
  }

  /// For each choice: its expert among this rank's, or their number if it is another rank's.
  at::Tensor experts;
  at::Tensor is_foreign;
  /// The choices, with this rank's first.
  at::Tensor order;
};

bool is_first_version(const Arguments& args) {
  return args.find("comm_alg") == nullptr;
}

bool dispatches_int8(const Arguments& args) {
  return args.integer("quant_mode") == kDispatchInInt8;
}

Shapes infer_dispatch(const Arguments& args) {
  constexpr std::int64_t kAssistWords = 128;
  constexpr std::int64_t kRanksInAServer = 8;
  require_rank(args, "x", 2);
  const ExpertExchange exchange(args);
  const at::Tensor x = args.tensor("x");
  const at::Tensor ids = args.tensor("expert_ids");
  c10::SymInt counts = exchange.ranks * exchange.experts;
  if (!args["expert_scales"].isNone()) {  // Room for the card's exchange between servers.
    counts += exchange.most_tokens * exchange.ranks * ids.sym_size(1) *
              (2 * (exchange.ranks / kRanksInAServer));
  }
  return {Shape({exchange.capacity, x.sym_size(1)},
                dispatches_int8(args) ? at::kChar : x.scalar_type()),
          Shape({exchange.capacity}, at::kFloat),
          Shape({is_first_version(args) ? ids.sym_numel()
                                        : ids.sym_numel().max(exchange.capacity * kAssistWords)},
                at::kInt),
          Shape({exchange.experts}, at::kLong),
          Shape({counts}, at::kInt),
          Shape({args.integer("tp_world_size")}, at::kInt),
          Shape({exchange.capacity}, at::kFloat)};
}

void validate_dispatch(Arguments& args) {
  validate_exchange(args);
  const at::Tensor x = args.tensor("x");
  not_implemented_if(args, x.scalar_type() == at::kInt, "x in packed int4");
  not_implemented_if(args, args.integer("quant_mode") != 0 && !dispatches_int8(args),
                     "a quant_mode other than 0 and 2");
  check_halves(args, "x");
  require_shape(args, "x", {args.tensor("expert_ids").size(0), x.size(1)});
  require(args, args["scales"].isNone() || dispatches_int8(args), "scales needs quant_mode=2");
  require_shape(args, "scales", {args.integer("moe_expert_num"), x.size(1)});
  require_one_of(args, "expert_token_nums_type", {0, 1});
  limit_exchange(args, x.size(1));
}

/// For each of this rank's choices, how many before it have the same expert.
at::Tensor places_among_equals(const at::Tensor& ids) {
  const at::Tensor flat = ids.flatten();
  return flat.unsqueeze(1).eq(flat).tril_(-1).sum(1);
}

Tensors dispatch_to_experts(const Arguments& args) {
  const ExpertExchange exchange(args);
  const Shapes shapes = infer_dispatch(args);
  const at::Tensor ids = args.tensor("expert_ids");
  const auto zeros_for = [&](std::size_t result) {
    return ids.new_zeros_symint(shapes[result].sizes, shapes[result].dtype);
  };
  const ReceivedChoices received(args, exchange);
  const at::Tensor choices = received.order.narrow(0, 0, exchange.capacity.expect_int());
  const at::Tensor is_unused = received.is_foreign.index_select(0, choices);

  at::Tensor rows = from_all_ranks(args, exchange, args.tensor("x"), 0)
                        .index_select(0, choices.div(ids.size(1), "floor"))
                        .masked_fill_(is_unused.unsqueeze(1), 0);
  at::Tensor row_scales = zeros_for(1);
  if (dispatches_int8(args)) {
    rows = upcast(rows);
    if (const at::Tensor smooth = args.tensor("scales"); smooth.defined()) {
      const at::Tensor experts =
          received.experts.index_select(0, choices).masked_fill_(is_unused, 0);
      rows.mul_(smooth.index_select(0, experts.add_(exchange.rank * exchange.experts)));
    }
    const Tensors rounded = kInt8Target.round_rows(rows);
    rows = rounded[0];
    row_scales = rounded[1];
  }
  at::Tensor weights = zeros_for(6);
  if (const at::Tensor given = args.tensor("expert_scales"); given.defined()) {
    weights = from_all_ranks(args, exchange, given, 0)
                  .flatten()
                  .index_select(0, choices)
                  .masked_fill_(is_unused, 0);
  }

  // `[experts, ranks]`: how many choices each expert here gets from each rank.
  const at::Tensor counts =
      received.experts.view({exchange.ranks, received.experts.numel() / exchange.ranks})
          .eq(at::arange(exchange.experts, ids.options()).view({-1, 1, 1}))
          .sum(2);
  const at::Tensor ends = zeros_for(4);
  ends.narrow(0, 0, counts.numel()).copy_(counts.flatten().cumsum(0));
  const at::Tensor totals = counts.sum(1);
  return {rows,
          row_scales,
          is_first_version(args) ? places_among_equals(ids) : zeros_for(2),
          args.integer("expert_token_nums_type") == 0 ? totals.cumsum(0) : totals,
          ends,
          zeros_for(5),
          weights};
}

Shapes infer_combine(const Arguments& args) {
  require_rank(args, "expand_x", 2);
  require_rank(args, "expert_ids", 2);
  const at::Tensor rows = args.tensor("expand_x");
  return {Shape({args.tensor("expert_ids").sym_size(0), rows.sym_size(1)}, rows.scalar_type())};
}

void validate_combine(Arguments& args) {
  validate_exchange(args);
  not_implemented_with(args, {"activation_scale", "weight_scale", "group_list"});
  const at::Tensor rows = args.tensor("expand_x");
  check_halves(args, "expand_x");
  const std::int64_t capacity = ExpertExchange(args).capacity.expect_int();
  require(args, rows.size(0) >= capacity, "expand_x should have the ", capacity,
          " rows that dispatch gave, but has ", rows.size(0));
  require_numel(args, "shared_expert_x", {args.tensor("expert_ids").size(0) * rows.size(1)});
  require_dtype(args, "ep_send_counts", {at::kInt});
  limit_exchange(args, rows.size(1));
}

Tensors combine_from_experts(const Arguments& args) {
  const ExpertExchange exchange(args);
  const ReceivedChoices received(args, exchange);
  const at::Tensor ids = args.tensor("expert_ids");
  const at::Tensor rows = args.tensor("expand_x");
  // A row for every choice of every rank. Only one rank has it, so the sum over ranks is exact.
  const at::Tensor by_choice =
      rows.index_select(0, received.order.argsort().clamp_max_(rows.size(0) - 1))
          .masked_fill_(received.is_foreign.unsqueeze(1), 0);
  const at::Tensor own = reduce_scatter(args, by_choice, exchange.ranks).narrow(0, 0, ids.numel());
  const at::Tensor result =
      upcast(own).unflatten(0, ids.sizes()).mul(args.tensor("expert_scales").unsqueeze(2)).sum(1);
  if (const at::Tensor shared = args.tensor("shared_expert_x"); shared.defined()) {
    result.add_(shared.reshape(result.sizes()));
  }
  return {result};
}

void define_dispatch(const char* schema, const char* doc) {
  define({
      .schema = schema,
      .doc = doc,
      .chips = a2_and_later(),
      .infer = infer_dispatch,
      .validate = validate_dispatch,
      .collective = dispatch_to_experts,
  });
}

void define_combine(const char* schema, const char* doc) {
  define({
      .schema = schema,
      .doc = doc,
      .chips = a2_and_later(),
      .infer = infer_combine,
      .validate = validate_combine,
      .collective = combine_from_experts,
  });
}

void define_expert_parallel() {
  define_dispatch(
      "npu_moe_distribute_dispatch_v2(Tensor x, Tensor expert_ids, str group_ep, "
      "int ep_world_size, int ep_rank_id, int moe_expert_num, *, Tensor? scales=None, "
      "Tensor? x_active_mask=None, Tensor? expert_scales=None, "
      "Tensor? elastic_info=None, Tensor? performance_info=None, str group_tp='', "
      "int tp_world_size=0, int tp_rank_id=0, int expert_shard_type=0, "
      "int shared_expert_num=1, int shared_expert_rank_num=0, int quant_mode=0, "
      "int global_bs=0, int expert_token_nums_type=1, str comm_alg='', "
      "int zero_expert_num=0, int copy_expert_num=0, int const_expert_num=0, "
      "int? y_dtype=None, int? x_dtype=None, int? scales_dtype=None) -> (Tensor, "
      "Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
      "The tokens of all ranks for this rank's experts, sorted by expert, and maybe in int8. Then "
      "their scales, and the counts and bookkeeping for combine.");
  define_dispatch(
      "npu_moe_distribute_dispatch(Tensor x, Tensor expert_ids, str group_ep, "
      "int ep_world_size, int ep_rank_id, int moe_expert_num, *, Tensor? scales=None, "
      "Tensor? x_active_mask=None, Tensor? expert_scales=None, str group_tp='', "
      "int tp_world_size=0, int tp_rank_id=0, int expert_shard_type=0, "
      "int shared_expert_num=1, int shared_expert_rank_num=0, int quant_mode=0, "
      "int global_bs=0, int expert_token_nums_type=1) -> (Tensor, Tensor, Tensor, "
      "Tensor, Tensor, Tensor, Tensor)",
      "The first version of `npu_moe_distribute_dispatch_v2`.");
  define_combine(
      "npu_moe_distribute_combine_v2(Tensor expand_x, Tensor expert_ids, "
      "Tensor assist_info_for_combine, Tensor ep_send_counts, Tensor expert_scales, "
      "str group_ep, int ep_world_size, int ep_rank_id, int moe_expert_num, *, "
      "Tensor? tp_send_counts=None, Tensor? x_active_mask=None, "
      "Tensor? expand_scales=None, Tensor? shared_expert_x=None, "
      "Tensor? elastic_info=None, Tensor? ori_x=None, "
      "Tensor? const_expert_alpha_1=None, Tensor? const_expert_alpha_2=None, "
      "Tensor? const_expert_v=None, Tensor? performance_info=None, str group_tp='', "
      "int tp_world_size=0, int tp_rank_id=0, int expert_shard_type=0, "
      "int shared_expert_num=1, int shared_expert_rank_num=0, int global_bs=0, "
      "int comm_quant_mode=0, str comm_alg='', int zero_expert_num=0, "
      "int copy_expert_num=0, int const_expert_num=0) -> Tensor",
      "For each of this rank's tokens, the weighted sum of its experts' results, from all ranks.");
  define_combine(
      "npu_moe_distribute_combine(Tensor expand_x, Tensor expert_ids, "
      "Tensor expand_idx, Tensor ep_send_counts, Tensor expert_scales, str group_ep, "
      "int ep_world_size, int ep_rank_id, int moe_expert_num, *, "
      "Tensor? tp_send_counts=None, Tensor? x_active_mask=None, "
      "Tensor? activation_scale=None, Tensor? weight_scale=None, "
      "Tensor? group_list=None, Tensor? expand_scales=None, "
      "Tensor? shared_expert_x=None, str group_tp='', int tp_world_size=0, "
      "int tp_rank_id=0, int expert_shard_type=0, int shared_expert_num=1, "
      "int shared_expert_rank_num=0, int global_bs=0, int out_dtype=0, "
      "int comm_quant_mode=0, int group_list_type=0) -> Tensor",
      "The first version of `npu_moe_distribute_combine_v2`.");
}

const Registration kExpertParallel(define_expert_parallel);

}  // namespace
}  // namespace foothill::vendor_ops
