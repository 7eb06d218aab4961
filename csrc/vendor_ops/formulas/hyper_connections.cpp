// Manifold-constrained hyper-connections: a token has several residual streams, which are mixed
// before and after each layer. `x` is `[..., streams, width]`.
// Sources: Ascend/op-plugin, op_plugin/ops/opapi/Mhc*.cpp, and the formulas of their tests.

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/stack.h>

#include "vendor_ops/framework/formula.h"

namespace foothill::vendor_ops {
namespace {

void require_streams(const Arguments& args) {
  const std::int64_t rank = args.tensor("x").dim();
  require(args, rank == 3 || rank == 4, "x dim must be 3 or 4, but got ", rank);
}

at::Tensor streams_of(const Arguments& args) {
  require_streams(args);
  return upcast(args.tensor("x"));
}

at::Tensor times_gamma(const Arguments& args, const at::Tensor& flat) {
  const at::Tensor gamma = args.tensor("gamma");
  return gamma.defined() ? flat.mul(gamma.flatten()) : flat;
}

/// The parts of the last axis for the layer's input, for its output, and for the residual mixing.
Tensors three_parts(const at::Tensor& mix, const c10::SymInt& streams) {
  return mix.tensor_split_symint({streams, streams * 2}, -1);
}

/// HF32 keeps 10 bits of the mantissa. The gradient passes the rounding by.
at::Tensor as_hf32(const at::Tensor& tensor) {
  const at::Tensor exact = tensor.detach().to(at::kFloat).contiguous();
  const at::Tensor rounded = exact.view(at::kInt).add(1 << 12).bitwise_and(-(1 << 13));
  return tensor.add(rounded.view(at::kFloat).sub(exact));
}

Stack before_layer(const Arguments& args) {
  const at::Tensor x = streams_of(args);
  const at::Tensor flat = x.flatten(-2);
  const at::Tensor alpha = args.tensor("alpha");
  const c10::SymInt streams = x.sym_size(-2);
  const auto operand = [&](const at::Tensor& tensor) {
    return args.integer("inner_precise") == 1 ? as_hf32(tensor) : tensor;
  };
  const at::Tensor rstd = flat.square().mean(-1).add(args.number("norm_eps")).rsqrt();
  const at::Tensor mix =
      operand(times_gamma(args, flat)).matmul(operand(upcast(args.tensor("phi"))).t());
  const Tensors parts = three_parts(mix.mul(rstd.unsqueeze(-1)), streams);
  const Tensors biases = three_parts(args.tensor("bias"), streams);
  const auto logits = [&](int part) { return parts[part].mul(alpha[part]).add(biases[part]); };
  const at::Tensor pre = logits(0).sigmoid().add(args.number("hc_eps"));
  Stack results = {like(args, "x", x.mul(pre.unsqueeze(-1)).sum(-2)), logits(1).sigmoid().mul(2),
                   alpha.sym_numel() == 3 ? logits(2).unflatten_symint(-1, {streams, streams})
                                          : rstd.new_zeros({1})};
  for (const at::Tensor& saved : {rstd, mix, pre}) {
    results.emplace_back(args.integer("out_flag") == 1 ? saved.detach() : at::Tensor());
  }
  return results;
}

Stack before_layer_backward(const Arguments& args) {
  const at::Tensor x = streams_of(args);
  const at::Tensor flat = x.flatten(-2);
  const at::Tensor alpha = args.tensor("alpha");
  not_implemented_if(args, alpha.sym_numel() != 3, "an alpha without a factor for h_res");
  const at::Tensor rstd = args.tensor("inv_rms").unsqueeze(-1);
  const at::Tensor post = args.tensor("h_post");
  const at::Tensor gate = args.tensor("h_pre").sub(args.number("hc_eps"));
  const at::Tensor of_input = upcast(args.tensor("grad_h_in")).unsqueeze(-2);
  const Tensors of_logits = {of_input.mul(x).sum(-1).mul(gate).mul(gate.neg().add(1)),
                             args.tensor("grad_h_post").mul(post).mul(post.div(-2).add(1)),
                             args.tensor("grad_h_res").flatten(-2)};
  const Tensors parts = three_parts(args.tensor("h_mix").mul(rstd), x.sym_size(-2));
  Tensors of_parts;
  Tensors of_alpha;
  for (int part = 0; part < 3; ++part) {
    of_parts.push_back(of_logits[part].mul(alpha[part]));
    of_alpha.push_back(of_logits[part].mul(parts[part]).sum());
  }
  const at::Tensor of_normed = at::cat(of_parts, -1);
  const at::Tensor of_mix = of_normed.mul(rstd);
  const at::Tensor of_weighted = of_mix.matmul(args.tensor("phi"));
  const at::Tensor of_rstd = of_normed.mul(args.tensor("h_mix")).sum(-1, /*keepdim=*/true);
  at::Tensor of_x = times_gamma(args, of_weighted)
                        .sub(flat.mul(of_rstd.mul(rstd.pow(3)).div(flat.sym_size(-1))))
                        .view_as(x)
                        .add(args.tensor("h_pre").unsqueeze(-1).mul(of_input));
  if (const at::Tensor later = args.tensor("grad_x_post"); later.defined()) {
    of_x = of_x.add(later);
  }
  const at::Tensor of_gamma = flat.mul(of_weighted).view_as(x).flatten(0, -3).sum(0);
  return {like(args, "x", of_x),
          of_mix.flatten(0, -2).t().mm(times_gamma(args, flat).flatten(0, -2)), at::stack(of_alpha),
          at::cat(of_logits, -1).flatten(0, -2).sum(0),
          args["gamma"].isNone() ? of_gamma.zero_() : of_gamma};
}

Stack after_layer(const Arguments& args) {
  const at::Tensor x = streams_of(args);
  const at::Tensor mixing = args.tensor("h_res");
  const at::Tensor added =
      args.tensor("h_post").unsqueeze(-1).mul(upcast(args.tensor("h_out")).unsqueeze(-2));
  return {like(args, "x", added.add(mixing.defined() ? mixing.mT().matmul(x) : x))};
}

void validate_after_layer_backward(Arguments& args) {
  const at::Tensor x = args.tensor("x");
  limit(args, x.scalar_type() == at::kHalf || x.scalar_type() == at::kBFloat16,
        "x dtype must be FLOAT16 or BFLOAT16, but got ", x.scalar_type());
  limit(args, args.tensor("h_post").scalar_type() == at::kFloat,
        "h_post dtype must be FLOAT32, but got ", args.tensor("h_post").scalar_type());
  require_streams(args);
}

Stack after_layer_backward(const Arguments& args) {
  const at::Tensor x = streams_of(args);
  const at::Tensor mixing = args.tensor("h_res");
  const at::Tensor post = args.tensor("h_post");
  const at::Tensor gradient = upcast(args.tensor("grad_y"));
  require(args, gradient.sym_sizes() == x.sym_sizes(), "grad_y shape must be the same as x shape.");
  const at::Tensor of_mixing = x.matmul(gradient.mT());
  require(args, !mixing.defined() || mixing.sym_sizes() == of_mixing.sym_sizes(),
          "h_res shape must be ", of_mixing.sym_sizes());
  return {like(args, "x", mixing.defined() ? mixing.matmul(gradient) : gradient.clone()),
          mixing.defined() ? of_mixing : of_mixing.zero_(),
          like(args, "h_out", gradient.mul(post.unsqueeze(-1)).sum(-2)),
          gradient.mul(upcast(args.tensor("h_out")).unsqueeze(-2)).sum(-1)};
}

Stack sinkhorn(const Arguments& args) {
  // A card pads each saved row to this many floats.
  constexpr std::int64_t kRow = 8;
  const double epsilon = args.number("eps");
  const at::Tensor first = streams_of(args).softmax(-1);
  Tensors steps = {first};
  Tensors sums = {first.sum(-1)};
  at::Tensor y = first.add(epsilon);
  for (std::int64_t step = 1; step < 2 * std::max<std::int64_t>(args.integer("num_iters"), 1);
       ++step) {
    const std::int64_t axis = step % 2 == 1 ? -2 : -1;
    sums.push_back(y.sum(axis).add(epsilon));
    y = steps.emplace_back(y.div(sums.back().unsqueeze(axis)));
  }
  const auto saved = [&](const Tensors& list) {
    return args.integer("out_flag") == 1
               ? at::constant_pad_nd_symint(at::stack(list).detach(), {0, kRow - y.sym_size(-1)})
                     .flatten()
               : at::Tensor();
  };
  return {like(args, "x", y), saved(steps), saved(sums)};
}

void define_hyper_connections() {
  const auto add = [](const char* schema, const char* doc, Formula function) {
    define({.schema = schema, .doc = doc, .chips = only_950(), .formula = function});
  };
  add("npu_mhc_pre(Tensor x, Tensor phi, Tensor alpha, Tensor bias, *, Tensor? gamma=None, "
      "float norm_eps=1e-6, float hc_eps=1e-6, int out_flag=0, int inner_precise=0) "
      "-> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
      "A layer's input and mixing matrices, for manifold-constrained hyper-connections.",
      before_layer);
  add("npu_mhc_pre_backward(Tensor x, Tensor phi, Tensor alpha, Tensor grad_h_in, "
      "Tensor grad_h_post, Tensor grad_h_res, Tensor inv_rms, Tensor h_mix, Tensor h_pre, "
      "Tensor h_post, Tensor? gamma=None, float hc_eps=1e-6, Tensor? grad_x_post=None) "
      "-> (Tensor, Tensor, Tensor, Tensor, Tensor)",
      "The gradients of `npu_mhc_pre`.", before_layer_backward);
  add("npu_mhc_post(Tensor x, Tensor? h_res, Tensor h_out, Tensor h_post) -> Tensor",
      "The streams `x`, mixed by `h_res`, plus the layer's output `h_out` times `h_post`.",
      after_layer);
  define({
      .schema = "npu_mhc_post_backward(Tensor grad_y, Tensor x, Tensor? h_res, Tensor h_out, "
                "Tensor h_post) -> (Tensor, Tensor, Tensor, Tensor)",
      .doc = "The gradients of `npu_mhc_post`.",
      .chips = only_950(),
      .validate = validate_after_layer_backward,
      .formula = after_layer_backward,
  });
  add("npu_mhc_sinkhorn(Tensor x, *, float eps=1e-6, SymInt num_iters=20, int out_flag=0) "
      "-> (Tensor, Tensor, Tensor)",
      "Makes each matrix doubly stochastic. The saved steps have a card's sizes, not its order.",
      sinkhorn);
}

const Registration kHyperConnections(define_hyper_connections);

}  // namespace
}  // namespace foothill::vendor_ops
