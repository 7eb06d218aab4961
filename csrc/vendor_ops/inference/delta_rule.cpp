// Linear attention by the gated delta rule. For each token, a head's state S of shape
// [value width, key width] decays by exp(g), and then becomes S + beta·(v - S·k)·kᵀ. The output is
// S·q·scale.
// Sources: Ascend/op-plugin, the manual's pages for npu_chunk_gated_delta_rule and
// npu_recurrent_gated_delta_rule, and the formula in the second one's test.

#include <algorithm>
#include <numeric>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

/// The tokens of a call, in float32 and with a key and a query for each head of the values.
class DeltaRule {
 public:
  explicit DeltaRule(const Arguments& args)
      : value_(upcast(args.tensor("value"))),
        beta_(args.tensor("beta")),
        output_(value_.new_zeros(value_.sizes())) {
    const std::int64_t group = value_.size(1) / args.tensor("key").size(1);
    key_ = upcast(args.tensor("key")).repeat_interleave(group, 1);
    query_ = upcast(args.tensor("query"))
                 .repeat_interleave(group, 1)
                 .mul_(args["scale"].toOptional<double>().value_or(1));
    at::Tensor exponent = value_.new_zeros({value_.size(0), value_.size(1), 1});
    if (const at::Tensor by_head = args.tensor("g"); by_head.defined()) {
      exponent.add_(by_head.unsqueeze(2));
    }
    if (args.find("gk") != nullptr && !args["gk"].isNone()) {
      exponent = exponent.add(args.tensor("gk"));
    }
    decay_ = exponent.exp_();
  }

  /// A copy of a stored state, for `step`.
  at::Tensor working_copy(const at::Tensor& state) const {
    return state.to(value_.scalar_type(), /*non_blocking=*/false, /*copy=*/true);
  }

  /// Takes one token into `state`, and keeps its output.
  void step(const at::Tensor& state, std::int64_t token) const {
    const at::Tensor key = key_[token].unsqueeze(2);
    const at::Tensor error =
        value_[token].unsqueeze(2).sub(state.mul_(decay_[token].unsqueeze(1)).bmm(key));
    state.addcmul_(error.mul_(beta_[token].reshape({-1, 1, 1})), key.mT());
    output_[token].copy_(state.bmm(query_[token].unsqueeze(2)).squeeze(2));
  }

  const at::Tensor& output() const { return output_; }

 private:
  at::Tensor value_;
  at::Tensor beta_;
  at::Tensor output_;
  at::Tensor key_;
  at::Tensor query_;
  at::Tensor decay_;
};

void validate_delta_rule(const Arguments& args, std::string_view state) {
  for (const std::string_view name :
       {std::string_view("beta"), std::string_view("actual_seq_lengths"), state}) {
    require(args, !args[name].isNone(), name, " is required, but got None");
  }
  require_rank(args, "key", 3);
  require_rank(args, "value", 3);
  require_rank(args, state, 4);
  require_rank(args, "actual_seq_lengths", 1);
  const at::Tensor key = args.tensor("key");
  const at::Tensor value = args.tensor("value");
  const std::int64_t heads = value.size(1);
  require(args, key.size(0) == value.size(0) && key.size(1) > 0 && heads % key.size(1) == 0,
          "value should have the tokens of key, and a multiple of its heads, but their shapes are ",
          value.sizes(), " and ", key.sizes());
  require_shape(args, "query", key.sizes());
  require_shape(args, "beta", {key.size(0), heads});
  require_shape(args, "g", {key.size(0), heads});
  require_shape(args, state, {args.tensor(state).size(0), heads, value.size(2), key.size(2)});
  for (const std::string_view name : {"query", "key", "value", "beta"}) {
    limit_dtype(args, name, {at::kBFloat16});
  }
  check_floats(args, "query");
  require_dtype(args, "key", {args.tensor("query").scalar_type()});
  require_dtype(args, "value", {args.tensor("query").scalar_type()});
  limit_dtype(args, state, {at::kBFloat16, at::kFloat});
  limit_dtype(args, "g", {at::kFloat});
  check_indices(args, "actual_seq_lengths", at::kInt);
}

/// Sources: hicann/ops-transformer, attention/{chunk,recurrent}_gated_delta_rule/op_host.
void limit_delta_rule_heads(const Arguments& args, std::int64_t heads, std::int64_t width) {
  const at::Tensor key = args.tensor("key");
  const at::Tensor value = args.tensor("value");
  limit(args,
        (value.size(1) <= heads && std::max(key.size(2), value.size(2)) <= width) ||
            runs_on(only_950()),
        "nk and nv should no bigger than ", heads, ", dk and dv should no bigger than ", width,
        ", but nk is ", key.size(1), ", nv is ", value.size(1), ", dk is ", key.size(2), ", dv is ",
        value.size(2), ". These are the numbers and widths of the heads of key and value.");
}

void validate_chunked_delta_rule(Arguments& args) {
  validate_delta_rule(args, "initial_state");
  const at::Tensor states = args.tensor("initial_state");
  require_shape(args, "actual_seq_lengths", {states.size(0)});
  limit(args, states.scalar_type() != at::kFloat || runs_on(only_950()),
        "FP32 initial_state is only supported on Ascend950. Cast it to bfloat16.");
  limit_delta_rule_heads(args, /*heads=*/64, /*width=*/128);
}

std::vector<std::int64_t> delta_rule_lengths(const Arguments& args) {
  const std::vector<std::int64_t> lengths = args.integers("actual_seq_lengths");
  const std::int64_t tokens = args.tensor("key").size(0);
  require(args,
          std::ranges::none_of(lengths, [](std::int64_t length) { return length < 0; }) &&
              std::reduce(lengths.begin(), lengths.end()) <= tokens,
          "actual_seq_lengths should hold lengths that add up to at most ", tokens, ", but got ",
          c10::IntArrayRef(lengths));
  return lengths;
}

Tensors chunked_delta_rule(const Arguments& args) {
  const DeltaRule rule(args);
  const at::Tensor states = rule.working_copy(args.tensor("initial_state"));
  std::int64_t token = 0;
  std::int64_t request = 0;
  for (const std::int64_t length : delta_rule_lengths(args)) {
    const at::Tensor state = states[request++];
    for (const std::int64_t end = token + length; token < end; ++token) {
      rule.step(state, token);
    }
  }
  return {rule.output(), states};
}

void validate_recurrent_delta_rule(Arguments& args) {
  require(args, !args["scale"].isNone(), "scale cannot be empty");
  validate_delta_rule(args, "state");
  const at::Tensor key = args.tensor("key");
  require(args, !args["ssm_state_indices"].isNone(), "ssm_state_indices is required, but got None");
  require_shape(args, "ssm_state_indices", {key.size(0)});
  require_shape(args, "num_accepted_tokens", args.tensor("actual_seq_lengths").sizes());
  require_shape(args, "gk", {key.size(0), args.tensor("value").size(1), key.size(2)});
  check_indices(args, "ssm_state_indices", at::kInt);
  check_indices(args, "num_accepted_tokens", at::kInt);
  limit_delta_rule_heads(args, /*heads=*/256, /*width=*/512);
}

/// A request starts from the state of its last accepted token, and each token stores its own.
Tensors recurrent_delta_rule(const Arguments& args) {
  const DeltaRule rule(args);
  const at::Tensor states = args.tensor("state");
  const std::vector<std::int64_t> places = args.integers("ssm_state_indices");
  const std::vector<std::int64_t> accepted = args.integers("num_accepted_tokens");
  const auto state_of = [&](std::int64_t token) {
    require(args, 0 <= places[token] && places[token] < states.size(0),
            "ssm_state_indices names state ", places[token], ", but there are ", states.size(0));
    return states[places[token]];
  };
  std::int64_t token = 0;
  std::size_t request = 0;
  for (const std::int64_t length : delta_rule_lengths(args)) {
    const std::int64_t count = accepted.empty() ? 1 : accepted[request++];
    if (length == 0) {
      continue;
    }
    require(args, 1 <= count && count <= length, "num_accepted_tokens has ", count,
            " for a request of ", length, " tokens");
    const at::Tensor state = rule.working_copy(state_of(token + count - 1));
    for (const std::int64_t end = token + length; token < end; ++token) {
      rule.step(state, token);
      state_of(token).copy_(state);
    }
  }
  return {rule.output()};
}

rules::Selection states_in_use(c10::ArrayRef<c10::IValue> values) {
  const Arguments args = arguments_of("npu_recurrent_gated_delta_rule", values);
  const std::vector<std::int64_t> lengths = args.integers("actual_seq_lengths");
  rules::Selection selection;
  selection.add(
      0, args.tensor("ssm_state_indices").slice(0, 0, std::reduce(lengths.begin(), lengths.end())));
  return selection;
}

void define_delta_rule() {
  define({
      .schema = "npu_chunk_gated_delta_rule(Tensor query, Tensor key, Tensor value, *, "
                "Tensor? beta=None, Tensor? initial_state=None, Tensor? actual_seq_lengths=None, "
                "float? scale=None, Tensor? g=None) -> (Tensor, Tensor)",
      .doc = "Linear attention by the gated delta rule over packed prompts, and each one's last "
             "state.",
      .chips = a2_and_later(),
      .infer = [](const Arguments& args) -> Shapes {
        require(args, !args["initial_state"].isNone(), "initial_state is required, but got None");
        return {Shape(args.tensor("value")), Shape(args.tensor("initial_state"))};
      },
      .validate = validate_chunked_delta_rule,
      .compute = chunked_delta_rule,
  });
  define({
      .schema = "npu_recurrent_gated_delta_rule(Tensor query, Tensor key, Tensor value, "
                "Tensor(a!) state, *, Tensor? beta=None, float? scale=None, "
                "Tensor? actual_seq_lengths=None, Tensor? ssm_state_indices=None, "
                "Tensor? num_accepted_tokens=None, Tensor? g=None, Tensor? gk=None) -> Tensor",
      .doc = "Linear attention by the gated delta rule, for decoding. Each token's state goes to "
             "its place in `state`.",
      .chips = a2_and_later(),
      .infer = [](const Arguments& args) -> Shapes { return {Shape(args.tensor("value"))}; },
      .validate = validate_recurrent_delta_rule,
      .compute = recurrent_delta_rule,
      .accesses = rules::Op().indexes("state", states_in_use),
  });
}

const Registration kDeltaRule(define_delta_rule);

}  // namespace
}  // namespace foothill::vendor_ops
