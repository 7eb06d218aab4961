// A box as its difference from an anchor, which is what a detector predicts, and back.
// Sources: Ascend/op-plugin, op_plugin/ops/aclops, and the values in the ops' tests.

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include <cmath>

#include "vendor_ops/framework/formula.h"

namespace foothill::vendor_ops {
namespace {

/// From two corners along axis 1. `pixel` is 1 if the second corner is inside the box.
struct Box {
  Box(const at::Tensor& corners, double pixel) {
    const at::Tensor low = upcast(corners).narrow(1, 0, 2);
    const at::Tensor high = upcast(corners).narrow(1, 2, 2);
    centre = low.add(high).div(2);
    size = high.sub(low).add(pixel);
  }

  at::Tensor deltas_to(const Box& other) const {
    return at::cat({other.centre.sub(centre).div(size), other.size.div(size).log()}, 1);
  }
  at::Tensor corners_after(const at::Tensor& shift, const at::Tensor& growth, double pixel) const {
    const at::Tensor middle = centre.addcmul(size, shift);
    const at::Tensor half = size.mul(growth.exp()).sub(pixel).div(2);
    return at::cat({middle.sub(half), middle.add(half)}, 1);
  }

  at::Tensor centre;
  at::Tensor size;
};

Stack encode(const Arguments& args) {
  require_rank(args, "anchor_box", 2);
  Tensors deltas = Box(args.tensor("anchor_box"), 1)
                       .deltas_to(Box(args.tensor("ground_truth_box"), 1))
                       .unbind(1);
  for (int index = 0; index < 4; ++index) {
    deltas[index] = deltas[index]
                        .sub(args.number(c10::str("means", index)))
                        .div(args.number(c10::str("stds", index)));
  }
  return {like(args, "anchor_box", at::stack(deltas, 1))};
}

Stack decode(const Arguments& args) {
  require_rank(args, "rois", 2);
  const std::vector<std::int64_t> image = args.integers("max_shape");
  Tensors columns = upcast(args.tensor("deltas")).unbind(-1);
  require(args, columns.size() == 4 && image.size() == 2,
          "deltas should have four columns, and max_shape a height and a width");
  for (int index = 0; index < 4; ++index) {
    columns[index] = columns[index]
                         .mul(args.number(c10::str("stds", index)))
                         .add(args.number(c10::str("means", index)));
  }
  const Tensors deltas = at::stack(columns, 1).chunk(2, 1);
  const double most = std::abs(std::log(args.number("wh_ratio_clip")));
  columns = Box(args.tensor("rois"), 1)
                .corners_after(deltas[0], deltas[1].clamp(-most, most), 1)
                .unbind(1);
  for (int index = 0; index < 4; ++index) {
    columns[index] = columns[index].clamp(0, image[1 - (index % 2)] - 1);
  }
  return {like(args, "rois", at::stack(columns, 1))};
}

/// A rotated box has a fifth row, an angle in degrees. Its delta is that of the tangents.
at::Tensor slope(const at::Tensor& boxes) {
  return upcast(boxes).narrow(1, 4, 1).deg2rad().tan();
}

Stack encode_rotated(const Arguments& args) {
  require_rank(args, "self", 3);
  const at::Tensor anchors = args.tensor("self");
  const at::Tensor truth = args.tensor("gt_bboxes");
  const at::Tensor deltas =
      at::cat({Box(anchors, 0).deltas_to(Box(truth, 0)), slope(truth).sub(slope(anchors))}, 1);
  return {like(args, "self", deltas.mul(args.tensor("weight").unsqueeze(1)))};
}

Stack decode_rotated(const Arguments& args) {
  require_rank(args, "self", 3);
  const at::Tensor anchors = args.tensor("self");
  const Tensors deltas =
      upcast(args.tensor("deltas")).div(args.tensor("weight").unsqueeze(1)).split({2, 2, 1}, 1);
  return {like(args, "self",
               at::cat({Box(anchors, 0).corners_after(deltas[0], deltas[1], 0),
                        slope(anchors).add(deltas[2]).atan().rad2deg()},
                       1))};
}

void define_box_deltas() {
  const char* const statistics =
      "float means0, float means1, float means2, float means3, float stds0, float stds1, "
      "float stds2, float stds3";
  define({
      .schema = c10::str("npu_bounding_box_encode(Tensor anchor_box, Tensor ground_truth_box, ",
                         statistics, ") -> Tensor"),
      .doc = "The shift and the logarithm of the growth from each anchor to its box, normalized.",
      .formula = encode,
  });
  define({
      .schema = c10::str("npu_bounding_box_decode(Tensor rois, Tensor deltas, ", statistics,
                         ", int[1] max_shape, float wh_ratio_clip) -> Tensor"),
      .doc = "The reverse of `npu_bounding_box_encode`, clipped to the image.",
      .formula = decode,
  });
  define({
      .schema = "npu_rotated_box_encode(Tensor self, Tensor gt_bboxes, Tensor weight) -> Tensor",
      .doc = "The weighted deltas from anchors to rotated boxes, both `[batch, 5, boxes]`.",
      .formula = encode_rotated,
  });
  define({
      .schema = "npu_rotated_box_decode(Tensor self, Tensor deltas, Tensor weight) -> Tensor",
      .doc = "The reverse of `npu_rotated_box_encode`.",
      .formula = decode_rotated,
  });
}

const Registration kBoxDeltas(define_box_deltas);

}  // namespace
}  // namespace foothill::vendor_ops
