#include <ATen/ExpandUtils.h>
#include <ATen/ceil_div.h>
#include <ATen/ops/stack.h>

#include "rules/settings.h"
#include "runtime/base/context.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"
#include "vendor_ops/framework/manual.h"

namespace foothill::vendor_ops {
namespace {

constexpr std::int64_t kMaxRotaryHeadDim = 896;

/// Whether the call reaches the 910B's kernels, and has work for them. With `jit_compile` it goes
/// to the graph compiler instead.
bool reaches_a2_rotary_kernel(const at::Tensor& x) {
  return x.numel() > 0 && runs_on(a2_and_a3()) && !rules::settings::compiles_just_in_time();
}

void validate_rotary(const Arguments& args) {
  const std::string& mode = args.text("rotary_mode");
  require(args, mode == "half" || mode == "interleave",
          "The rotary_mode of npu_rotary_mul should be half or interleave, but got ", mode);
  const at::Tensor x = args.tensor("self");
  const at::Tensor cos = args.tensor("r1");
  require(args, x.dim() > 0 && x.size(-1) % 2 == 0,
          "input last dim (head_dim) must be an even number, but self has shape ", x.sizes());
  require(
      args,
      cos.dim() > 0 && cos.size(-1) == x.size(-1) && at::is_expandable_to(cos.sizes(), x.sizes()),
      "r1 should have the full head width and broadcast to self, but their shapes are ",
      cos.sizes(), " and ", x.sizes());
  require_shape(args, "r2", cos.sizes());
  check_floats(args, "self");
  for (const std::string_view name : {"self", "r1"}) {
    const std::int64_t rank = args.tensor(name).dim();
    limit(args, rank == 3 || rank == 4, name, " should be 3 or 4 dimensional, but got ", rank,
          "-dimensional");
  }
  const bool is_narrow = x.size(-1) <= kMaxRotaryHeadDim;
  if (mode == "half" && reaches_a2_rotary_kernel(x)) {
    limit(args, is_narrow, "input last dim (head_dim) should be less than ", kMaxRotaryHeadDim,
          ", but got ", x.size(-1));
  } else {
    manual_says(args, is_narrow, "a head is less than 896 wide");
  }
}

/// Maps each pair (a, b) to (-b, a). Its transpose is its negative.
at::Tensor rotate_pairs(const Arguments& args, const at::Tensor& x) {
  const std::int64_t pairs = x.size(-1) / 2;
  const bool halves = args.text("rotary_mode") == "half";
  const std::int64_t axis = halves ? -2 : -1;
  const Tensors parts = x.unflatten(-1, {halves ? 2 : pairs, halves ? pairs : 2}).unbind(axis);
  return at::stack({parts[1].neg(), parts[0]}, axis).flatten(-2);
}

/// The vendor first rounds the tables to the dtype of `self`.
at::Tensor rotary_table(const Arguments& args, std::string_view name) {
  return upcast(args.tensor(name).to(args.tensor("self").scalar_type()));
}

bool varies_along_one_axis(const at::Tensor& x, const at::Tensor& table) {
  const auto is_the_axis = [&](std::int64_t axis) {
    return table.size(axis) == x.size(axis) && table.numel() == x.size(axis) * x.size(-1);
  };
  // The kernels put a batch of one before three dimensions.
  return is_the_axis(0) || is_the_axis(1) ||
         (x.dim() == 3 ? table.numel() == x.size(-1) : is_the_axis(2));
}

/// What both directions ask of the tables.
/// Source: hicann/ops-transformer, posembedding/rotary_position_embedding and its `_grad`,
/// op_host/rope_*_tiling.cpp.
void limit_rotary_tables(const Arguments& args, const at::Tensor& x, const at::Tensor& cos) {
  limit(args, x.dim() == cos.dim() || !reaches_a2_rotary_kernel(x),
        "The shape dims of input cos and x should be the same, but x is ", x.sizes(),
        " and the tables are ", cos.sizes(), ". Unsqueeze them.");
  if (args.text("rotary_mode") == "interleave" && x.dim() >= 3 && x.dim() == cos.dim() &&
      x.numel() > 0 && !runs_on(only_950())) {
    limit(
        args, varies_along_one_axis(x, cos),
        "The shape of the input x, cos and sin is not supported. In interleave mode the tables may "
        "vary along the sequence only, but x is ",
        x.sizes(), " and they are ", cos.sizes());
  }
}

bool has_half_layouts(const Arguments& args, const at::Tensor& x, const at::Tensor& cos) {
  return args.text("rotary_mode") == "half" && x.dim() == 4 && cos.dim() == 4 &&
         reaches_a2_rotary_kernel(x);
}

/// With tables that the batch shares, the kernel turns down the BNSD shapes that it is slow for.
/// Source: rope_rotate_half_tiling.cpp, ChooseTilingMode and CheckBnsdBlockSkip.
void limit_shared_half_tables(const Arguments& args, const at::Tensor& x, const at::Tensor& cos) {
  constexpr std::int64_t kRowsPerToken = 8;
  constexpr std::int64_t kAlignedBytes = 64;
  constexpr std::int64_t kWideHead = 80;
  const std::int64_t tokens = cos.size(2);
  if (cos.size(0) == x.size(0) || tokens == 1) {
    return;
  }
  limit(args, cos.size(1) == 1, "unknow input layout, unable to calculate. Tables of shape ",
        cos.sizes(), " vary along two axes, so they need the batch of x, ", x.sizes());
  if (cos.size(1) == x.size(1)) {
    return;
  }
  const std::int64_t rows = x.size(0) * x.size(1);
  const std::int64_t cores = runtime::current_chip().vector_cores;
  const bool is_fast = x.size(3) * x.element_size() % kAlignedBytes == 0
                           ? rows <= kRowsPerToken * tokens
                           : x.size(3) >= kWideHead || 2 * rows <= at::ceil_div(tokens, cores);
  limit(args, is_fast,
        "when input is BNSD layout and  B * N is large or D is not aligned, please do not use "
        "RotaryPositionEmbedding fusion operator. x is ",
        x.sizes(), ". Pass it as BSND, with tables of shape [1, S, 1, D].");
}

void validate_rotary_mul(Arguments& args) {
  validate_rotary(args);
  const at::Tensor x = args.tensor("self");
  const at::Tensor cos = args.tensor("r1");
  require_shape(args, "rotate", {x.size(-1), x.size(-1)});
  if (!args.tensor("rotate").defined()) {
    limit_rotary_tables(args, x, cos);
    if (has_half_layouts(args, x, cos)) {
      limit_shared_half_tables(args, x, cos);
    }
  }
}

Tensors rotary_mul(const Arguments& args) {
  const at::Tensor x = upcast(args.tensor("self"));
  const at::Tensor turned = args.tensor("rotate").defined() ? x.matmul(rotary_table(args, "rotate"))
                                                            : rotate_pairs(args, x);
  return {turned.mul_(rotary_table(args, "r2")).addcmul_(x, rotary_table(args, "r1"))};
}

Shapes infer_rotary_mul_backward(const Arguments& args) {
  const at::Tensor x = args.tensor("self");
  return {Shape(x), Shape(args.tensor("r1").sym_sizes(), x.scalar_type()),
          Shape(args.tensor("r2").sym_sizes(), x.scalar_type())};
}

void validate_rotary_mul_backward(Arguments& args) {
  validate_rotary(args);
  const at::Tensor x = args.tensor("self");
  const at::Tensor cos = args.tensor("r1");
  require_shape(args, "grad", x.sizes());
  limit_rotary_tables(args, x, cos);
  // Source: rope_half_grad_tiling.cpp, RopeHalfGradSelectLayout.
  if (has_half_layouts(args, x, cos) && x.sizes() != cos.sizes()) {
    limit(args,
          cos.size(0) == x.size(0) ? cos.size(2) == 1 || x.size(0) < x.size(2)
                                   : varies_along_one_axis(x, cos),
          "The layout only supports BSND, BNSD, SBND, but x is ", x.sizes(), " and the tables are ",
          cos.sizes(),
          ". They should vary along the sequence, and tables of shape [B, 1, S, D] need B < S.");
  }
}

Tensors rotary_mul_backward(const Arguments& args) {
  const at::Tensor x = upcast(args.tensor("self"));
  const at::Tensor grad = args.tensor("grad").to(x.scalar_type());
  const at::Tensor cos = rotary_table(args, "r1");
  return {grad.mul(cos).sub_(rotate_pairs(args, grad.mul(rotary_table(args, "r2")))),
          grad.mul(x).sum_to_size(cos.sizes()),
          rotate_pairs(args, x).mul_(grad).sum_to_size(cos.sizes())};
}

/// Along any dimension but the last. A table that is broadcast along it stays whole.
Shardings shard_rotary(const Arguments& args) {
  const bool is_backward = args.find("grad") != nullptr;
  const at::Tensor table = args.tensor("r1");
  const std::int64_t dims = args.tensor("self").dim();
  Shardings shardings = is_backward ? along_leading_dims(dims - 1, {"self", "grad"}, 1)
                                    : along_leading_dims(dims - 1, {"self"}, 1);
  for (Sharding& sharding : shardings) {
    const std::int64_t dim = sharding.results[0] - (dims - table.dim());
    const bool splits_tables = dim >= 0 && table.sym_size(dim) != 1;
    if (splits_tables) {
      sharding.arguments.emplace_back("r1", dim);
      sharding.arguments.emplace_back("r2", dim);
    }
    if (is_backward) {
      sharding.results.resize(3, splits_tables ? dim : kPartialSum);
    }
  }
  return shardings;
}

void define_rotary_mul() {
  define({
      .schema = "npu_rotary_mul(Tensor self, Tensor r1, Tensor r2, str rotary_mode='half', "
                "Tensor? rotate=None) -> Tensor",
      .doc = "`x·r1 + rot(x)·r2`, rotated by halves or by adjacent pairs. With a `rotate` matrix "
             "it has no gradient.",
      .infer = like_self,
      .validate = validate_rotary_mul,
      .compute = rotary_mul,
      .sharding = shard_rotary,
      .derivative =
          Derivative{
              .op = "npu_rotary_mul_backward",
              .gradients = {"grad"},
              .inputs = {"self", "r1", "r2"},
              .not_with = "rotate",
          },
  });
  define({
      .schema = "npu_rotary_mul_backward(Tensor grad, Tensor self, Tensor r1, Tensor r2, "
                "str rotary_mode='half') -> (Tensor, Tensor, Tensor)",
      .doc = "The gradients of `npu_rotary_mul`, for `self`, `r1` and `r2`.",
      .infer = infer_rotary_mul_backward,
      .validate = validate_rotary_mul_backward,
      .compute = rotary_mul_backward,
      .sharding = shard_rotary,
  });
}

const Registration kRotaryMul(define_rotary_mul);

}  // namespace
}  // namespace foothill::vendor_ops
