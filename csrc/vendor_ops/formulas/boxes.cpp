// Overlaps of boxes, for object detection.
// Sources: Ascend/op-plugin, op_plugin/ops/aclops, and the values in
// test/test_base_ops/test_iou.py.

#include <numbers>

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

/// What the generalized, the distance and the complete intersection over union are made of.
struct MatchedBoxes {
  static constexpr double kTiny = 1e-9;

  explicit MatchedBoxes(const Arguments& args) {
    not_implemented_if(args, args.flag("is_cross"), "is_cross");
    require(args, args.tensor("self").dim() == 2 && args.tensor("self").sym_size(0) == 4,
            "self should have shape [4, n]");
    found = boxes_in(args.tensor("self"), args.flag("trans"));
    truth = boxes_in(args.tensor("gtboxes"), args.flag("trans"));
    hull = found.around(truth);
    const at::Tensor shared = found.common(truth).area();
    joined = found.area().add(truth.area()).sub(shared).add(kTiny);
    overlap = shared.div(args.integer("mode") == 1 ? truth.area().add(kTiny) : joined);
  }

  /// The overlap, less the squared distance of the centres over the hull's squared diagonal.
  at::Tensor less_distance() const {
    const at::Tensor gap = found.low.add(found.high).sub(truth.low).sub(truth.high).div(2);
    return overlap.sub(gap.square().sum(0).div(hull.high.sub(hull.low).square().sum(0).add(kTiny)));
  }

  Boxes found, truth, hull;
  at::Tensor joined, overlap;
};

Stack generalized_overlap(const Arguments& args) {
  const MatchedBoxes boxes(args);
  const at::Tensor empty = boxes.hull.area().sub(boxes.joined).div(boxes.hull.area());
  return {like(args, "self", boxes.overlap.sub(empty)).unsqueeze(1)};
}

Stack distance_overlap(const Arguments& args) {
  return {like(args, "self", MatchedBoxes(args).less_distance()).unsqueeze(0)};
}

Stack complete_overlap(const Arguments& args) {
  const MatchedBoxes boxes(args);
  // Source: hicann/ops-cv, aclnn_ciou.cpp.
  limit(args, !runs_on(only_950()) || boxes.overlap.sym_size(0) % 1024 == 0,
        "the second dim of inputs should be a multiple of 1024.");
  const auto slant = [](const Boxes& each) {
    const at::Tensor size = each.high.sub(each.low);
    return size[0].div(size[1].add(MatchedBoxes::kTiny)).atan();
  };
  const at::Tensor unlike =
      slant(boxes.truth).sub(slant(boxes.found)).mul(2 / std::numbers::pi).square();
  const at::Tensor weight = unlike.div(unlike.sub(boxes.overlap).add(1 + 1e-7)).detach();
  return {like(args, "self", boxes.less_distance().sub(unlike.mul(weight))).unsqueeze(0)};
}

void define_box_overlaps() {
  const char* const pairs = "(Tensor bboxes, Tensor gtboxes, int mode=0) -> Tensor";
  const char* const matched =
      "(Tensor self, Tensor gtboxes, bool trans=False, bool is_cross=False, int mode=0) -> Tensor";
  define({
      .schema = c10::str("npu_iou", pairs),
      .doc = "Intersection over union, or over `gtboxes` in mode 1, for each pair of boxes.",
      .formula = overlap_of_each_pair,
  });
  define({
      .schema = c10::str("npu_ptiou", pairs),
      .doc = "As `npu_iou`.",
      .formula = overlap_of_each_pair,
  });
  define({
      .schema = c10::str("npu_giou", matched),
      .doc = "The generalized intersection over union of matched boxes, as a column.",
      .formula = generalized_overlap,
  });
  define({
      .schema = c10::str("npu_diou", matched),
      .doc = "The distance intersection over union of matched boxes, as a row.",
      .formula = distance_overlap,
  });
  define({
      .schema = "npu_ciou(Tensor self, Tensor gtboxes, bool trans=False, bool is_cross=True, "
                "int mode=0, bool atan_sub_flag=False) -> Tensor",
      .doc = "`npu_diou`, less a term for unlike proportions.",
      .formula = complete_overlap,
  });
}

const Registration kBoxOverlaps(define_box_overlaps);

}  // namespace
}  // namespace foothill::vendor_ops
