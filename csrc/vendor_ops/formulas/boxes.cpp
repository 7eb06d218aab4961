// Overlaps of boxes, for object detection.
// Sources: Ascend/op-plugin, op_plugin/ops/aclops, and the values in
// test/test_base_ops/test_iou.py.

#include "vendor_ops/framework/formula.h"

namespace foothill::vendor_ops {
namespace {

/// Corners, with x and y along the first dimension.
struct Boxes {
  at::Tensor low;
  at::Tensor high;

  at::Tensor area(double margin = 0) const {
    return high.sub(low).add(margin).clamp_min(0).prod(0);
  }
  Boxes common(const Boxes& other) const {
    return {low.maximum(other.low), high.minimum(other.high)};
  }
  Boxes around(const Boxes& other) const {
    return {low.minimum(other.low), high.maximum(other.high)};
  }
};

/// From four rows: two corners, or else a centre and a size.
Boxes boxes_in(const at::Tensor& rows, bool are_centred) {
  const Tensors halves = upcast(rows).chunk(2);
  return are_centred ? Boxes{halves[0].sub(halves[1], 0.5), halves[0].add(halves[1], 0.5)}
                     : Boxes{halves[0], halves[1]};
}

/// The kernel widens each box a little, so that one without an area divides nothing by zero.
template <int Variant>
Stack overlap_of_each_pair(const Arguments& args) {
  constexpr double kMargin = 0.01;
  require_rank(args, "bboxes", 2);
  require_rank(args, "gtboxes", 2);
  const Boxes found = boxes_in(args.tensor("bboxes").t().unsqueeze(1), false);
  const Boxes truth = boxes_in(args.tensor("gtboxes").t().unsqueeze(2), false);
  const at::Tensor shared = found.common(truth).area();
  const at::Tensor whole = args.integer("mode") == 1
                               ? truth.area(kMargin)
                               : truth.area(kMargin).add(found.area(kMargin)).sub(shared);
  return {like(args, "bboxes", shared.div(whole))};
}

template <bool ByDistance>
Stack penalized_overlap(const Arguments& args) {
  constexpr double kTiny = 1e-9;
  not_implemented_if(args, args.flag("is_cross") || args.integer("mode") != 0, "is_cross and mode");
  require(args, args.tensor("self").dim() == 2 && args.tensor("self").sym_size(0) == 4,
          "self should have shape [4, n]");
  const Boxes found = boxes_in(args.tensor("self"), args.flag("trans"));
  const Boxes truth = boxes_in(args.tensor("gtboxes"), args.flag("trans"));
  const at::Tensor shared = found.common(truth).area();
  const at::Tensor joined = found.area().add(truth.area()).sub(shared).add(kTiny);
  const Boxes hull = found.around(truth);
  const at::Tensor gap = found.low.add(found.high).sub(truth.low).sub(truth.high).div(2);
  const at::Tensor penalty =
      ByDistance ? gap.square().sum(0).div(hull.high.sub(hull.low).square().sum(0).add(kTiny))
                 : hull.area().sub(joined).div(hull.area());
  return {like(args, "self", shared.div(joined).sub(penalty)).unsqueeze(ByDistance ? 0 : 1)};
}

void define_box_overlaps() {
  const char* const pairs = "(Tensor bboxes, Tensor gtboxes, int mode=0) -> Tensor";
  const char* const matched =
      "(Tensor self, Tensor gtboxes, bool trans=False, bool is_cross=False, int mode=0) -> Tensor";
  define({
      .schema = c10::str("npu_iou", pairs),
      .doc = "Intersection over union, or over `gtboxes` in mode 1, for each pair of boxes.",
      .composite = formula<overlap_of_each_pair<0>>,
  });
  define({
      .schema = c10::str("npu_ptiou", pairs),
      .doc = "As `npu_iou`.",
      .composite = formula<overlap_of_each_pair<1>>,
  });
  define({
      .schema = c10::str("npu_giou", matched),
      .doc = "The generalized intersection over union of matched boxes, as a column.",
      .composite = formula<penalized_overlap<false>>,
  });
  define({
      .schema = c10::str("npu_diou", matched),
      .doc = "The distance intersection over union of matched boxes, as a row.",
      .composite = formula<penalized_overlap<true>>,
  });
}

const Registration kBoxOverlaps(define_box_overlaps);

}  // namespace
}  // namespace foothill::vendor_ops
