// The two products around a block that is split by sequence: one gathers its rows first, and the
// other scatters them after.
// Sources: Ascend/op-plugin, op_plugin/ops/opapi/AllGatherBaseMatmulKernelNpuOpApi.cpp and
// MatmulReduceScatterBaseKernelNpuOpApi.cpp, and the manual's pages for the two ops.

#include "vendor_ops/collective/group.h"
#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"
#include "vendor_ops/framework/manual.h"
#include "vendor_ops/matmul/product.h"

namespace foothill::vendor_ops {
namespace {

std::int64_t ranks_of_product(const Arguments& args) {
  require_rank(args, "self", 2);
  require_rank(args, "x2", 2);
  const std::int64_t ranks = args.integer("world_size");
  require(args, ranks > 0, "world_size should be positive, but got ", ranks);
  return ranks;
}

at::ScalarType parallel_product_dtype(const Arguments& args) {
  const at::Tensor scale = args.tensor("x2_scale");
  if (!scale.defined()) {
    return args.tensor("self").scalar_type();
  }
  return scale.scalar_type() == at::kLong
             ? at::kHalf
             : args["output_dtype"].toOptional<at::ScalarType>().value_or(at::kBFloat16);
}

/// For the default `comm_mode`. "aiv" has other kernels.
/// Source: ops-transformer, mc2/all_gather_matmul and mc2/matmul_reduce_scatter: op_host/op_api and
/// op_host/op_tiling.
void limit_product_by_ai_cpu(const Arguments& args) {
  const at::Tensor x = args.tensor("self");
  limit(args, args["x2_scale"].isNone(),
        "When comm_mode is ai_cpu, quantization not supported. Pass comm_mode='aiv'.");
  limit_dtype(args, "bias", {x.scalar_type()});
  manual_says(args, args["bias"].isNone(), "a bias other than zeros is not supported");
  if (x.numel() == 0 || args.tensor("x2").numel() == 0) {
    return;
  }
  limit(args, x.is_contiguous() || !x.t().is_contiguous(),
        "The x1 should not be transposed, but it is transposed. Make it contiguous.");
  limit(args, x.size(1) >= 256 && x.size(1) < 65535,
        "The k-axis should be in range[256, 65535), but it is: ", x.size(1), ".");
  limit(args, args.integer("comm_turn") == 0, "comm_turn should be 0, but the actual value is ",
        args.integer("comm_turn"), ".");
  const std::int64_t ranks = args.integer("world_size");
  limit(args, ranks <= 8 || !runs_on({&chip::k910B}), "world_size value is ", ranks,
        ", which is illegal. This chip takes 2, 4 or 8.");
}

void limit_parallel_product(const Arguments& args) {
  // A card refuses one rank too. It passes here, so that one process can try these ops.
  const std::int64_t ranks = args.integer("world_size");
  limit(args, is_power_of_two_up_to(ranks, 32),
        "world_size should be in [2, 4, 8, 16, 32], but the actual value is ", ranks, ".");
  if (runs_on(a2_and_a3()) && args.text("comm_mode", "ai_cpu") == "ai_cpu") {
    limit_product_by_ai_cpu(args);
  }
}

void validate_parallel_product(const Arguments& args) {
  const at::Tensor x = args.tensor("self");
  const at::Tensor weight = args.tensor("x2");
  require(args, x.size(1) == weight.size(0),
          "The K-axis in the two inputs of Matmul must be equal, but their shapes are ", x.sizes(),
          " and ", weight.sizes());
  require_dtype(args, "x2", {x.scalar_type()});
  require_shape(args, "bias", {weight.size(1)});
  if (args["x2_scale"].isNone()) {
    require(args, args["x1_scale"].isNone(), "x1_scale needs x2_scale");
    check_halves(args, "self");
  } else {
    require_dtype(args, "self", {at::kChar});
    require_shape(args, "x1_scale", {x.size(0), 1});
    require_shape(args, "x2_scale", {1, weight.size(1)});
  }
  limit_parallel_product(args);
}

at::Tensor local_product(const Arguments& args, const at::Tensor& x,
                         const at::Tensor& token_scale) {
  const at::ScalarType dtype = parallel_product_dtype(args);
  return Product{.x = x,
                 .weight = args.tensor("x2"),
                 .bias = args.tensor("bias"),
                 .scale = args.tensor("x2_scale"),
                 .token_scale = token_scale}
      .compute(args, dtype)
      .to(dtype);
}

Shapes infer_mm_reduce_scatter(const Arguments& args) {
  const std::int64_t ranks = ranks_of_product(args);
  return {Shape({args.tensor("self").sym_size(0) / ranks, args.tensor("x2").sym_size(1)},
                parallel_product_dtype(args))};
}

void validate_mm_reduce_scatter(Arguments& args) {
  validate_parallel_product(args);
  require_one_of(args, "reduce_op", {"sum"});
  require(args, args.tensor("self").size(0) % args.integer("world_size") == 0,
          "The M-axis in input of Matmul should be divisible by world_size");
}

Tensors mm_reduce_scatter(const Arguments& args) {
  return {reduce_scatter(args, local_product(args, args.tensor("self"), args.tensor("x1_scale")),
                         args.integer("world_size"))};
}

Shapes infer_all_gather_mm(const Arguments& args) {
  const std::int64_t ranks = ranks_of_product(args);
  const at::Tensor x = args.tensor("self");
  const c10::SymInt rows = x.sym_size(0) * ranks;
  return {Shape({rows, args.tensor("x2").sym_size(1)}, parallel_product_dtype(args)),
          args.flag("gather_output") ? Shape({rows, x.sym_size(1)}, x.scalar_type())
                                     : Shape({0}, x.scalar_type())};
}

Tensors all_gather_mm(const Arguments& args) {
  const std::int64_t ranks = args.integer("world_size");
  const at::Tensor rows = all_gather(args, args.tensor("self"), ranks);
  const at::Tensor scale = args.tensor("x1_scale");
  return {local_product(args, rows, scale.defined() ? all_gather(args, scale, ranks) : scale),
          args.flag("gather_output") ? rows : rows.new_empty({0})};
}

// Note [Sharding around a collective]
// These ops need their arguments split over the group. The whole call is the product of the whole
// matrices, and unlike other ops they cannot run on whole arguments.

Shardings shard_mm_reduce_scatter(const Arguments& args) {
  if (args.tensor("bias").defined() || args.tensor("x2_scale").defined()) {
    return {};
  }
  return {{.arguments = {{"self", 1}, {"x2", 0}}, .results = {0}}};
}

Shardings shard_all_gather_mm(const Arguments& /*args*/) {
  return {{.arguments = {{"self", 0}, {"x1_scale", 0}}, .results = {kWholeResult, kWholeResult}},
          {.arguments = {{"self", 0}, {"x1_scale", 0}, {"x2", 1}, {"x2_scale", 1}, {"bias", 0}},
           .results = {1, kWholeResult}}};
}

void define_sequence_parallel() {
  define({
      .schema = "npu_mm_reduce_scatter_base(Tensor self, Tensor x2, str hcom, int world_size, *, "
                "str reduce_op='sum', Tensor? bias=None, Tensor? x1_scale=None, "
                "Tensor? x2_scale=None, int comm_turn=0, ScalarType? output_dtype=None, "
                "str? comm_mode=None) -> Tensor",
      .doc = "This rank's rows of `self @ x2 + bias`, summed over the group that `hcom` names. The "
             "operands may be int8.",
      .chips = a2_and_later(),
      .infer = infer_mm_reduce_scatter,
      .validate = validate_mm_reduce_scatter,
      .collective = mm_reduce_scatter,
      .sharding = shard_mm_reduce_scatter,
  });
  define({
      .schema = "npu_all_gather_base_mm(Tensor self, Tensor x2, str hcom, int world_size, *, "
                "Tensor? bias=None, Tensor? x1_scale=None, Tensor? x2_scale=None, "
                "int gather_index=0, bool gather_output=True, int comm_turn=0, "
                "ScalarType? output_dtype=None, str? comm_mode=None) -> (Tensor, Tensor)",
      .doc = "`x @ x2 + bias`, and `x`, which is the rows of `self` from all ranks of the group "
             "that `hcom` names. The operands may be int8.",
      .chips = a2_and_later(),
      .infer = infer_all_gather_mm,
      .validate =
          [](Arguments& args) {
            validate_parallel_product(args);
            require_one_of(args, "gather_index", {0});
          },
      .collective = all_gather_mm,
      .sharding = shard_all_gather_mm,
  });
}

const Registration kSequenceParallel(define_sequence_parallel);

}  // namespace
}  // namespace foothill::vendor_ops
