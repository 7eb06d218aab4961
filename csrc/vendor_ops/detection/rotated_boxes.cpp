// The overlap of rotated boxes. A box is its centre, its width, its height and an angle in degrees.
// Sources: Ascend/op-plugin, op_plugin/ops/aclops/Rotated*.cpp, and the values in their tests.

#include <array>
#include <cmath>
#include <complex>
#include <numbers>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

using Point = std::complex<double>;
/// Its corners, anticlockwise.
using Polygon = std::vector<Point>;

double cross(Point one, Point other) {
  return (std::conj(one) * other).imag();
}

/// With `by_corners`, the first four numbers are two corners before the rotation.
Polygon polygon_of(const at::TensorAccessor<double, 1>& box, bool by_corners) {
  const Point first(box[0], box[1]);
  const Point second(box[2], box[3]);
  const Point centre = by_corners ? (first + second) / 2.0 : first;
  const Point half = (by_corners ? second - first : second) / 2.0;
  const Point turn = std::polar(1.0, box[4] * std::numbers::pi / 180);
  return {centre + (half * turn), centre - (std::conj(half) * turn), centre - (half * turn),
          centre + (std::conj(half) * turn)};
}

double area(const Polygon& polygon) {
  double twice = 0;
  for (std::size_t index = 0; index < polygon.size(); ++index) {
    twice += cross(polygon[index], polygon[(index + 1) % polygon.size()]);
  }
  return std::abs(twice) / 2;
}

/// Sutherland and Hodgman's clipping: it cuts off what lies outside each edge of `window`.
Polygon clipped(Polygon polygon, const Polygon& window) {
  for (std::size_t edge = 0; edge < window.size(); ++edge) {
    const Point along = window[(edge + 1) % window.size()] - window[edge];
    Polygon kept;
    for (std::size_t index = 0; index < polygon.size(); ++index) {
      const Point from = polygon[index];
      const Point to = polygon[(index + 1) % polygon.size()];
      const double before = cross(along, from - window[edge]);
      const double after = cross(along, to - window[edge]);
      if (before > 0) {
        kept.push_back(from);
      }
      if ((before > 0) != (after > 0)) {
        kept.push_back(from + ((to - from) * (before / (before - after))));
      }
    }
    polygon = std::move(kept);
  }
  return polygon;
}

Shapes infer_pairs(const Arguments& args) {
  require_rank(args, "self", 3);
  require_rank(args, "query_boxes", 3);
  const at::Tensor boxes = args.tensor("self");
  return {Shape({boxes.sym_size(0), boxes.sym_size(1), args.tensor("query_boxes").sym_size(1)},
                boxes.scalar_type())};
}

void validate_pairs(Arguments& args) {
  for (const std::string_view name : {"self", "query_boxes"}) {
    check_floats(args, name);
    require_shape(args, name, {args.tensor("self").size(0), args.tensor(name).size(1), 5});
  }
  not_implemented_if(args, args.find("is_cross") != nullptr && !args.flag("is_cross"),
                     "is_cross=False");
}

Tensors overlaps(const Arguments& args) {
  const at::Tensor first = args.tensor("self").to(at::kDouble);
  const at::Tensor second = args.tensor("query_boxes").to(at::kDouble);
  const at::Tensor result = first.new_zeros({first.size(0), first.size(1), second.size(1)});
  const auto boxes = first.accessor<double, 3>();
  const auto queries = second.accessor<double, 3>();
  auto out = result.accessor<double, 3>();
  const bool by_corners = args.flag("trans");
  const bool is_ratio = args.find("mode") != nullptr;
  const bool is_over_union = is_ratio && args.integer("mode") == 0;
  for (std::int64_t batch = 0; batch < result.size(0); ++batch) {
    for (std::int64_t row = 0; row < result.size(1); ++row) {
      const Polygon box = polygon_of(boxes[batch][row], by_corners);
      for (std::int64_t column = 0; column < result.size(2); ++column) {
        const Polygon query = polygon_of(queries[batch][column], by_corners);
        const double shared = area(clipped(box, query));
        const double whole = area(box) + (is_over_union ? area(query) - shared : 0);
        out[batch][row][column] = is_ratio && shared > 0 ? shared / whole : shared;
      }
    }
  }
  return {result};
}

void define_rotated_boxes() {
  define({
      .schema = "npu_rotated_overlaps(Tensor self, Tensor query_boxes, bool trans=False) -> Tensor",
      .doc = "The area that each pair of rotated boxes shares.",
      .infer = infer_pairs,
      .validate = validate_pairs,
      .compute = overlaps,
  });
  define({
      .schema = "npu_rotated_iou(Tensor self, Tensor query_boxes, bool trans=False, int mode=0, "
                "bool is_cross=True, float v_threshold=0.0, float e_threshold=0.0) -> Tensor",
      .doc = "That area over the pair's union, or in mode 1 over the box of `self`.",
      .infer = infer_pairs,
      .validate = validate_pairs,
      .compute = overlaps,
  });
}

const Registration kRotatedBoxes(define_rotated_boxes);

}  // namespace
}  // namespace foothill::vendor_ops
