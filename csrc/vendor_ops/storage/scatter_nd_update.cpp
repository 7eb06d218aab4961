// Sources: Ascend/op-plugin, docs/zh/custom_APIs/torch_npu/torch_npu-npu_scatter_nd_update_.md, and
// hicann/ops-nn, index/scatter_nd_update.

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

void validate_scatter_nd(Arguments& args) {
  const at::Tensor self = args.tensor("self");
  const at::Tensor indices = args.tensor("indices");
  require(args, indices.dim() > 0 && indices.size(-1) > 0 && indices.size(-1) <= self.dim(),
          "the last dimension of indices should have from 1 to ", self.dim(),
          " coordinates, but its shape is ", indices.sizes());
  std::vector<std::int64_t> shape(indices.sizes().begin(), indices.sizes().end() - 1);
  shape.insert(shape.end(), self.sizes().begin() + indices.size(-1), self.sizes().end());
  require_shape(args, "updates", shape);
  require_dtype(args, "indices", {at::kLong, at::kInt});
  require_dtype(args, "updates", {self.scalar_type()});
  limit_dtype(args, "self",
              {at::kFloat, at::kHalf, at::kBool, at::kShort, at::kBFloat16, at::kLong, at::kChar,
               at::kInt, at::kByte, at::kFloat8_e5m2, at::kFloat8_e4m3fn});
}

/// `indices` as a matrix, with the coordinates of one update in each row.
at::Tensor coordinate_rows(const at::Tensor& indices) {
  return indices.unsqueeze(0).flatten(0, -2);
}

/// For each such row, whether it lies inside `self`.
at::Tensor in_bounds(const at::Tensor& self, const at::Tensor& indices) {
  at::Tensor inside = indices.ge(0).all(-1);
  for (std::int64_t dim = 0; dim < indices.size(-1); ++dim) {
    inside.logical_and_(indices.select(-1, dim).lt(self.size(dim)));
  }
  return inside;
}

/// `tensor[mask]`.
at::Tensor where_true(const at::Tensor& tensor, const at::Tensor& mask) {
  return tensor.index(c10::List<std::optional<at::Tensor>>({mask}));
}

/// For (self, indices): the elements that are updated.
rules::Selection scattered_elements(c10::ArrayRef<c10::IValue> arguments) {
  const at::Tensor indices = coordinate_rows(arguments[1].toTensor());
  const at::Tensor kept = where_true(indices, in_bounds(arguments[0].toTensor(), indices));
  rules::Selection selection;
  for (std::int64_t dim = 0; dim < kept.size(1); ++dim) {
    selection.add(dim, kept.select(1, dim));
  }
  return selection;
}

at::Tensor scatter_nd_into(const Arguments& args, at::Tensor target) {
  const at::Tensor indices = coordinate_rows(args.tensor("indices"));
  const at::Tensor updates =
      args.tensor("updates").unsqueeze(0).flatten(0, args.tensor("indices").dim() - 1);
  const at::Tensor inside = in_bounds(target, indices);
  // vllm-ascend pads its slots with -1, and relies on the kernel to skip those rows.
  const at::Tensor is_legal =
      indices.size(1) == 1 ? inside.logical_or(indices.select(1, 0).eq(-1)) : inside;
  limit(args, is_legal.all().item<bool>(), "an index is out of bounds for shape ", target.sizes(),
        ", which the card does not support");
  c10::List<std::optional<at::Tensor>> coordinates;
  for (const at::Tensor& column : where_true(indices, inside).unbind(1)) {
    coordinates.push_back(column);
  }
  target.index_put_(coordinates, where_true(updates, inside));
  return target;
}

void define_scatter_nd_update() {
  define({
      .schema = "npu_scatter_nd_update(Tensor self, Tensor indices, Tensor updates) -> Tensor",
      .doc = "A copy of `self`, with `updates` at the coordinates in the last axis of `indices`.",
      .infer = like_self,
      .validate = validate_scatter_nd,
      .compute = [](const Arguments& args) -> Tensors {
        return {scatter_nd_into(args, args.tensor("self").clone())};
      },
  });
  define({
      .schema = "npu_scatter_nd_update_(Tensor(a!) self, Tensor indices, Tensor updates) "
                "-> Tensor(a!)",
      .doc = "Writes `updates` into `self`, at the coordinates in the last axis of `indices`.",
      .validate = validate_scatter_nd,
      .compute = [](const Arguments& args) -> Tensors {
        scatter_nd_into(args, args.tensor("self"));
        return {};
      },
      .accesses = rules::Op().indexes("self", scattered_elements),
  });
}

const Registration kScatterNdUpdate(define_scatter_nd_update);

}  // namespace
}  // namespace foothill::vendor_ops
