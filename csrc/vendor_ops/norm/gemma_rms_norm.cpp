// Sources: Ascend/op-plugin, op_plugin/ops/opapi/GemmaRmsNormKernelOpApi.cpp, and hicann/ops-nn,
// norm/gemma_rms_norm.

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/norm/norm.h"

namespace foothill::vendor_ops {
namespace {

Shapes infer_gemma_rms_norm(const Arguments& args) {
  const at::Tensor x = args.tensor("self");
  return {Shape(x), rstd_shape(args, x)};
}

void validate_gemma_rms_norm(Arguments& args) {
  validate_norm(args, "self");
  limit_dtype(args, "gamma", {args.tensor("self").scalar_type()});
}

Tensors gemma_rms_norm(const Arguments& args) {
  return rms_normalize(args, args.tensor("self"), upcast(args.tensor("gamma")).add(1));
}

Shardings shard_gemma_rms_norm(const Arguments& args) {
  return along_leading_dims(batch_dims(args, args.tensor("self")), {"self"}, 2);
}

void define_gemma_rms_norm() {
  define({
      .schema = "npu_gemma_rms_norm(Tensor self, Tensor gamma, float epsilon=1e-06) "
                "-> (Tensor, Tensor)",
      .doc = "`x·rstd·(1 + gamma)`, and `rstd` in float32, over the axes that `gamma` spans.",
      .chips = {&chip::k910B, &chip::k910_93, &chip::k950},
      .infer = infer_gemma_rms_norm,
      .validate = validate_gemma_rms_norm,
      .compute = gemma_rms_norm,
      .sharding = shard_gemma_rms_norm,
  });
}

const Registration kGemmaRmsNorm(define_gemma_rms_norm);

}  // namespace
}  // namespace foothill::vendor_ops
