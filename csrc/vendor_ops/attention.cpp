// Note [The seed of attention's dropout]
// The forward op draws a seed and an offset when it is called, and returns them as ints, from which
// the backward op makes the same mask again. A tracer would bake those ints into its graph. So
// under a tracer, a call that needs gradients draws its seed as a tensor, for a private pair of
// ops.

#include <ATen/ops/randint.h>

#include <limits>
#include <mutex>

#include "runtime/base/context.h"
#include "runtime/numerics/generator.h"
#include "runtime/streams/capture.h"
#include "runtime/streams/stream.h"
#include "vendor_ops/attention_call.h"
#include "vendor_ops/attention_tiles.h"
#include "vendor_ops/checks.h"
#include "vendor_ops/definition.h"

namespace foothill::vendor_ops {
namespace {

/// The vendor asks for 10, which the generator rounds up.
constexpr std::uint64_t kDropoutOffsetStep = 12;

bool drops(const Arguments& args) {
  return args.number("keep_prob") < 1;
}

Shapes infer_attention(const Arguments& args) {
  const auto [result, statistic] = attention_shapes(args);
  return {result, statistic, statistic, Shape({0}, result.dtype)};
}

void admit_seeded_attention(Arguments& args) {
  lack(args, args.tensor("dropout_mask").defined(), "dropout_mask");
  admit_attention_call(args, AttentionCall(args));
}

void admit_attention(Arguments& args) {
  admit_seeded_attention(args);
  const c10::Device device = args.tensor("query").device();
  if (!drops(args) || device.type() != runtime::kNpu) {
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
  return {args["seed"], args["offset"], on_device ? AttentionCall(args).score_count() : 0};
}

std::optional<Stack> seed_for_tracer(const Arguments& args) {
  const at::Tensor query = args.tensor("query");
  if (!drops(args) || !query.key_set().has(c10::DispatchKey::Python)) {
    return std::nullopt;
  }
  const at::Tensor seed =
      at::randint(std::numeric_limits<std::int64_t>::max(), {1}, query.options().dtype(at::kLong));
  return delegate("_npu_seeded_attention", args, {{"seed_tensor", seed}});
}

std::vector<Named> keep_for_attention(const Arguments& args, const Stack& results) {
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

void admit_seeded_attention_grad(Arguments& args) {
  admit_attention_call(args, AttentionCall(args));
  const auto [result, statistic] = attention_shapes(args);
  for (const std::string_view name : {"dy", "attention_in", "softmax_max", "softmax_sum"}) {
    require(args, args.tensor(name).defined(), name, " should be given, as the forward op made it");
    const Shape& shape = name.starts_with("softmax") ? statistic : result;
    require_shape(args, name, C10_AS_INTARRAYREF_SLOW(shape.sizes));
  }
}

void admit_attention_grad(Arguments& args) {
  admit_seeded_attention_grad(args);
  require(
      args, !drops(args) || args.integer("numels") > 0 || AttentionCall(args).score_count() == 0,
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
      .infer = infer_attention,
      .admit = is_seeded ? admit_seeded_attention : admit_attention,
      .compute = attend,
      .derivative =
          Derivative{
              .op = backward,
              .gradient = "dy",
              .inputs = {"query", "key", "value", "pse", "sink"},
              .keep = keep_for_attention,
              .divert = is_seeded ? nullptr : seed_for_tracer,
          },
      .integers = dropout_state,
      .is_random = !is_seeded,
  });
  define({
      .schema = c10::str(backward, "(Tensor query, Tensor key, Tensor value, Tensor dy, ", seed,
                         "int head_num, str input_layout, *, ", tensors,
                         "Tensor? softmax_max=None, Tensor? softmax_sum=None, "
                         "Tensor? softmax_in=None, Tensor? attention_in=None, "
                         "float scale_value=1., ",
                         window, "int seed=0, int offset=0, int numels=0, ", rest,
                         ") -> (Tensor, Tensor, Tensor, Tensor, Tensor)"),
      .infer = infer_attention_grad,
      .admit = is_seeded ? admit_seeded_attention_grad : admit_attention_grad,
      .compute = attend_backward,
  });
}

}  // namespace

void define_attention() {
  define_attention_pair("npu_fusion_attention", "npu_fusion_attention_grad", /*is_seeded=*/false);
  define_attention_pair("_npu_seeded_attention", "_npu_seeded_attention_grad", /*is_seeded=*/true);
}

}  // namespace foothill::vendor_ops
