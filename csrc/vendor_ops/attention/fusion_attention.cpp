// Note [The seed of attention's dropout]
// The forward op draws a seed and an offset when it is called, and returns them as ints, from which
// the backward op makes the same mask again. A tracer would bake those ints into its graph. So
// under a tracer, a call that needs gradients draws its seed as a tensor, for a private pair of
// ops. Version 3 of the op returns tensors, and always draws in that way.

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/randint.h>

#include <limits>
#include <mutex>

#include "rules/check_depth.h"
#include "runtime/base/context.h"
#include "runtime/numerics/generator.h"
#include "runtime/streams/capture.h"
#include "runtime/streams/stream.h"
#include "vendor_ops/attention/flash.h"
#include "vendor_ops/attention/params.h"
#include "vendor_ops/attention/splitting.h"
#include "vendor_ops/attention/tiles.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

/// How far a call advances the generator. The vendor asks for 10, which is rounded up.
constexpr std::uint64_t kDropoutOffsetStep = 12;

bool has_dropout(const Arguments& args) {
  return args.number("keep_prob") < 1;
}

Shapes infer_attention(const Arguments& args) {
  const auto [result, statistic] = attention_shapes(args);
  return {result, statistic, statistic, Shape({0}, result.dtype)};
}

void validate_seeded_attention(Arguments& args) {
  const AttentionParams params(args);
  validate_attention_params(args, params);
  if (const at::Tensor mask = args.tensor("dropout_mask"); mask.defined() && has_dropout(args)) {
    require_dtype(args, "dropout_mask", {at::kByte});
    require(args, 8 * mask.numel() >= params.score_count(),
            "dropout_mask should have a bit for each of the ", params.score_count(),
            " scores, but has ", mask.numel(), " bytes");
  }
}

void validate_attention(Arguments& args) {
  validate_seeded_attention(args);
  const c10::Device device = args.tensor("query").device();
  // Backward draws a given mask again, from the seed and offset that came with it.
  if (!has_dropout(args) || device.type() != runtime::kNpu ||
      args.tensor("dropout_mask").defined()) {
    return;
  }
  runtime::Capture::refuse(runtime::current_stream(device.index()),
                           "npu_fusion_attention with dropout (whose seed the host draws)");
  at::Generator generator = runtime::default_generator(device.index());
  const std::scoped_lock lock(generator.mutex());
  args.set("seed", static_cast<std::int64_t>(generator.current_seed()));
  args.set("offset", static_cast<std::int64_t>(generator.get_offset()));
  generator.set_offset(generator.get_offset() + kDropoutOffsetStep);
}

Stack dropout_state(const Arguments& args, bool on_device) {
  return {args["seed"], args["offset"], on_device ? AttentionParams(args).score_count() : 0};
}

at::Tensor draw_seed(const at::Tensor& query) {
  return at::randint(std::numeric_limits<std::int64_t>::max(), {1},
                     query.options().dtype(at::kLong));
}

std::optional<Stack> seed_for_tracer(const Arguments& args) {
  const at::Tensor query = args.tensor("query");
  if (!has_dropout(args) || !query.key_set().has(c10::DispatchKey::Python)) {
    return std::nullopt;
  }
  return call_op("_npu_seeded_attention", args, {{"seed_tensor", draw_seed(query)}});
}

std::vector<Named> save_for_attention(const Arguments& args, const Stack& results) {
  return {{"attention_in", results[0]},  {"softmax_max", results[1]}, {"softmax_sum", results[2]},
          {"seed", results[4]},          {"offset", results[5]},      {"numels", results[6]},
          {"scale_value", args["scale"]}};
}

Shapes infer_attention_grad(const Arguments& args) {
  const at::Tensor query = args.tensor("query");
  const at::Tensor pse = args.tensor("pse");
  const at::Tensor sink = args.tensor("sink");
  return {Shape(query), Shape(args.tensor("key")), Shape(args.tensor("value")),
          pse.defined() ? Shape(pse) : Shape(),
          sink.defined() ? Shape(sink) : Shape({0}, at::kFloat)};
}

void validate_seeded_attention_grad(Arguments& args) {
  validate_attention_params(args, AttentionParams(args));
  const auto [result, statistic] = attention_shapes(args);
  for (const std::string_view name : {"dy", "attention_in", "softmax_max", "softmax_sum"}) {
    require(args, args.tensor(name).defined(), name, " should be given, as the forward op made it");
    const Shape& shape = name.starts_with("softmax") ? statistic : result;
    require_shape(args, name, C10_AS_INTARRAYREF_SLOW(shape.sizes));
  }
}

void validate_attention_grad(Arguments& args) {
  validate_seeded_attention_grad(args);
  require(
      args,
      !has_dropout(args) || args.integer("numels") > 0 || AttentionParams(args).score_count() == 0,
      "dropout needs the seed, offset and numels that the forward op returned, but numels is 0. "
      "Compiled code does not get them: leave the gradient to autograd there.");
}

void define_attention_pair(std::string_view forward, std::string_view backward, bool is_seeded) {
  const std::string_view tensors =
      "Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None, ";
  const std::string_view window =
      "float keep_prob=1., int pre_tockens=2147483647, int next_tockens=2147483647, "
      "int inner_precise=0, ";
  const std::string_view rest =
      "int[]? prefix=None, int[]? actual_seq_qlen=None, int[]? actual_seq_kvlen=None, "
      "int sparse_mode=0, bool gen_mask_parallel=True, bool sync=False, str softmax_layout=\"\", "
      "Tensor? sink=None";
  const std::string_view seed = is_seeded ? "Tensor seed_tensor, " : "";
  define({
      .schema =
          c10::str(forward, "(Tensor query, Tensor key, Tensor value, ", seed,
                   "int head_num, str input_layout, ", tensors, "float scale=1., ", window, rest,
                   ", Tensor? dropout_mask=None, int seed=0, int offset=0) "
                   "-> (Tensor, Tensor, Tensor, Tensor, int, int, int)"),
      .doc = "Attention with a mask, a bias and dropout. It returns the output, each row's maximum "
             "and sum, an empty tensor, and the seed, offset and size of the dropout mask.",
      .infer = infer_attention,
      .validate = is_seeded ? validate_seeded_attention : validate_attention,
      .compute = attend,
      .other_results = dropout_state,
      .sharding = shard_attention,
      .derivative =
          Derivative{
              .op = backward,
              .gradients = {"dy"},
              .inputs = {"query", "key", "value", "pse", "sink"},
              .save = save_for_attention,
              .autograd_override = is_seeded ? nullptr : seed_for_tracer,
          },
      .is_random = !is_seeded,
      .is_private = is_seeded,
  });
  define({
      .schema = c10::str(backward, "(Tensor query, Tensor key, Tensor value, Tensor dy, ", seed,
                         "int head_num, str input_layout, *, ", tensors,
                         "Tensor? softmax_max=None, Tensor? softmax_sum=None, "
                         "Tensor? softmax_in=None, Tensor? attention_in=None, "
                         "float scale_value=1., ",
                         window, "int seed=0, int offset=0, int numels=0, ", rest,
                         ") -> (Tensor, Tensor, Tensor, Tensor, Tensor)"),
      .doc =
          "The gradients of `npu_fusion_attention`, for `query`, `key`, `value`, `pse` and `sink`.",
      .infer = infer_attention_grad,
      .validate = is_seeded ? validate_seeded_attention_grad : validate_attention_grad,
      .compute = attend_backward,
      .sharding = shard_attention,
      .is_private = is_seeded,
  });
}

/// Version 3 takes the lengths of sequences as tensors on the host, and reads them at once.
c10::IValue lengths_as_list(const Arguments& args, std::string_view name) {
  const at::Tensor given = args.tensor(name);
  if (!given.defined()) {
    return {};
  }
  require(args, given.is_cpu(), name, ": tensor must be on CPU");
  require(args, given.dim() == 1, name, ": tensor must be 1-dimensional");
  const at::Tensor lengths = given.to(at::kLong).contiguous();
  return c10::IntArrayRef(lengths.const_data_ptr<std::int64_t>(), lengths.numel());
}

void read_lengths(Arguments& args) {
  for (const std::string_view name : {"actual_seq_qlen", "actual_seq_kvlen"}) {
    args.set(name, lengths_as_list(args, name));
  }
}

Shapes infer_attention_v3(const Arguments& args) {
  Shapes shapes = infer_attention(args);
  shapes.resize(shapes.size() + 2, Shape({1}, at::kLong));
  return shapes;
}

std::optional<Stack> attend_v3_with_dropout(const Arguments& args) {
  if (!has_dropout(args)) {
    return std::nullopt;
  }
  const rules::CheckDepthScope unchecked(rules::CheckDepth::kExempt);
  const at::Tensor seed = draw_seed(args.tensor("query"));
  const at::AutoDispatchBelowADInplaceOrView guard;
  Stack results = call_op("_npu_seeded_attention", args,
                          {{"seed_tensor", seed},
                           {"actual_seq_qlen", lengths_as_list(args, "actual_seq_qlen")},
                           {"actual_seq_kvlen", lengths_as_list(args, "actual_seq_kvlen")}});
  results.resize(4);
  torch::jit::push(results, seed, seed.new_zeros({1}));
  return results;
}

void validate_attention_v3(Arguments& args) {
  read_lengths(args);
  validate_attention_params(args, AttentionParams(args));
}

Tensors attend_v3(const Arguments& args) {
  const AttentionParams params(args);
  Tensors results =
      suits_flash_kernel(args, params) ? attend_by_flash_kernel(args, params) : attend(args);
  for (int count = 0; count < 2; ++count) {  // Without dropout, seed and offset mean nothing.
    results.push_back(results[0].new_zeros({1}, at::kLong));
  }
  return results;
}

std::vector<Named> save_for_attention_v3(const Arguments& args, const Stack& results) {
  const bool draws = has_dropout(args);
  return {{"attention_in", results[0]},
          {"softmax_max", results[1]},
          {"softmax_sum", results[2]},
          {"seed", draws ? results[4] : c10::IValue()},
          {"offset", draws ? results[5] : c10::IValue()},
          {"scale_value", args["scale"]}};
}

void validate_attention_grad_v3(Arguments& args) {
  read_lengths(args);
  validate_seeded_attention_grad(args);
  for (const std::string_view name : {"seed", "offset"}) {
    const at::Tensor number = args.tensor(name);
    require(args, !has_dropout(args) || (number.defined() && number.numel() == 1),
            "dropout needs the ", name, " that the forward op returned");
    if (number.defined() && number.is_cpu()) {
      args.set(name, has_dropout(args) ? number.item<std::int64_t>() : 0);
    }
  }
}

Tensors attend_backward_v3(const Arguments& args) {
  const AttentionParams params(args);
  return suits_flash_kernel(args, params) ? attend_backward_by_flash_kernel(args, params)
                                          : attend_backward(args);
}

void define_attention_v3() {
  const std::string_view tensors =
      "Tensor? pse=None, Tensor? padding_mask=None, Tensor? atten_mask=None, ";
  const std::string_view window =
      "float keep_prob=1., int pre_tockens=2147483647, int next_tockens=2147483647, "
      "int inner_precise=0, ";
  const std::string_view rest =
      "SymInt[]? prefix=None, Tensor? actual_seq_qlen=None, Tensor? actual_seq_kvlen=None, "
      "int sparse_mode=0, bool gen_mask_parallel=True, bool sync=False, str softmax_layout=\"\", "
      "Tensor? sink=None) -> (Tensor, Tensor, Tensor, Tensor, Tensor";
  define({
      .schema = c10::str("npu_fusion_attention_v3(Tensor query, Tensor key, Tensor value, "
                         "int head_num, str input_layout, ",
                         tensors, "float scale=1., ", window, rest, ", Tensor)"),
      .doc = "`npu_fusion_attention` with tensors for the lengths of sequences, and for the seed "
             "and offset that it returns. `scaled_dot_product_attention` calls it.",
      .infer = infer_attention_v3,
      .device_override = attend_v3_with_dropout,
      .validate = validate_attention_v3,
      .compute = attend_v3,
      .sharding = shard_attention,
      .derivative =
          Derivative{
              .op = "npu_fusion_attention_grad_v3",
              .gradients = {"dy"},
              .inputs = {"query", "key", "value", "pse", "sink"},
              .save = save_for_attention_v3,
          },
      .is_random = true,
  });
  define({
      .schema = c10::str("npu_fusion_attention_grad_v3(Tensor query, Tensor key, Tensor value, "
                         "Tensor dy, int head_num, str input_layout, *, ",
                         tensors,
                         "Tensor? softmax_max=None, Tensor? softmax_sum=None, "
                         "Tensor? softmax_in=None, Tensor? attention_in=None, "
                         "float scale_value=1., ",
                         window, "Tensor? seed=None, Tensor? offset=None, ", rest, ")"),
      .doc = "The gradients of `npu_fusion_attention_v3`.",
      .infer = infer_attention_grad,
      .validate = validate_attention_grad_v3,
      .compute = attend_backward_v3,
      .sharding = shard_attention,
  });
}

void define_fusion_attention() {
  define_attention_v3();
  define_attention_pair("npu_fusion_attention", "npu_fusion_attention_grad", /*is_seeded=*/false);
  define_attention_pair("_npu_seeded_attention", "_npu_seeded_attention_grad", /*is_seeded=*/true);
}

const Registration kFusionAttention(define_fusion_attention);

}  // namespace
}  // namespace foothill::vendor_ops
