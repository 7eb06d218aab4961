// Pools each region of an image to a fixed size, by averaging bilinear samples.
// Sources: Ascend/op-plugin, op_plugin/ops/aclops/RoiAlign*.cpp, and the values in their tests.

#include <algorithm>
#include <cmath>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

// The values of `roi_end_mode`, besides 0.
constexpr std::int64_t kEndIsInside = 1;
/// As torchvision's `aligned=True`: a pixel's centre is at one half.
constexpr std::int64_t kCentredPixels = 2;

/// Along one axis, how much each pixel counts in each bin. The pooling is one such matrix on either
/// side of the image.
at::Tensor bin_weights(const Arguments& args, const at::Tensor& roi, int axis,
                       std::int64_t pixels) {
  const std::int64_t bins = args.integer(axis == 0 ? "pooled_width" : "pooled_height");
  const std::int64_t mode = args.integer("roi_end_mode", kEndIsInside);
  const double scale = args.number("spatial_scale");
  const auto start = roi[1 + axis].item<double>();
  const double span =
      (roi[3 + axis].item<double>() + (mode == kEndIsInside ? 1 : 0) - start) * scale;
  const double step = (mode == 0 ? std::max(span, 1.0) : span) / static_cast<double>(bins);
  const double first = (start * scale) - (mode == kCentredPixels ? 0.5 : 0);
  require(args, std::isfinite(step) && std::abs(step) < 1e6,
          "a region is not finite, or too large");
  const double samples =
      args.integer("sample_num") > 0 ? args.number("sample_num") : std::ceil(step);
  const at::Tensor weights = roi.new_zeros({bins, pixels}, at::kDouble);
  auto weight = weights.accessor<double, 2>();
  for (std::int64_t bin = 0; bin < bins; ++bin) {
    for (int sample = 0; sample < samples; ++sample) {
      const double place = first + (step * (static_cast<double>(bin) + ((sample + 0.5) / samples)));
      if (-1 <= place && place <= static_cast<double>(pixels)) {
        const double inside = std::clamp(place, 0.0, static_cast<double>(pixels - 1));
        const auto low = static_cast<std::int64_t>(inside);
        const double share = inside - static_cast<double>(low);
        weight[bin][low] += (1 - share) / samples;
        weight[bin][std::min(low + 1, pixels - 1)] += share / samples;
      }
    }
  }
  return weights.to(compute_dtype(args.tensor("self")));
}

void validate_regions(Arguments& args) {
  check_floats(args, "self");
  require_shape(args, "rois", {args.tensor("rois").size(0), 5});
  require(args, args.tensor("self").size(2) > 0 && args.tensor("self").size(3) > 0,
          "an image should have pixels");
  not_implemented_if(args, args.integer("roi_end_mode") > kCentredPixels, "roi_end_mode=3");
}

Shapes infer_roi_align(const Arguments& args) {
  require_rank(args, "self", 4);
  require_rank(args, "rois", 2);
  const at::Tensor images = args.tensor("self");
  return {Shape({args.tensor("rois").sym_size(0), images.sym_size(1), args.integer("pooled_height"),
                 args.integer("pooled_width")},
                images.scalar_type())};
}

Tensors roi_align(const Arguments& args) {
  const at::Tensor images = upcast(args.tensor("self"));
  const at::Tensor rois = args.tensor("rois");
  const at::Tensor pooled = images.new_zeros_symint(infer_roi_align(args)[0].sizes);
  for (std::int64_t index = 0; index < rois.size(0); ++index) {
    pooled[index].copy_(bin_weights(args, rois[index], 1, images.size(2))
                            .matmul(images[rois[index][0].item<std::int64_t>()])
                            .matmul(bin_weights(args, rois[index], 0, images.size(3)).t()));
  }
  return {pooled};
}

Tensors roi_align_backward(const Arguments& args) {
  const at::Tensor gradient = upcast(args.tensor("self"));
  const at::Tensor rois = args.tensor("rois");
  const at::Tensor images = gradient.new_zeros(args.integers("xdiff_shape"));
  for (std::int64_t index = 0; index < rois.size(0); ++index) {
    images[rois[index][0].item<std::int64_t>()].add_(
        bin_weights(args, rois[index], 1, images.size(2))
            .t()
            .matmul(gradient[index])
            .matmul(bin_weights(args, rois[index], 0, images.size(3))));
  }
  return {images};
}

void define_roi_align() {
  define({
      .schema = "npu_roi_align(Tensor self, Tensor rois, float spatial_scale, int pooled_height, "
                "int pooled_width, int sample_num, int roi_end_mode) -> Tensor",
      .doc = "Each region, given as its image's number and two corners, pooled to a fixed size.",
      .infer = infer_roi_align,
      .validate = validate_regions,
      .compute = roi_align,
      .derivative = Derivative{.op = "npu_roi_alignbk",
                               .gradients = {"self"},
                               .inputs = {"self"},
                               .save = [](const Arguments& args,
                                          const Stack& /*results*/) -> std::vector<Named> {
                                 std::vector<std::int64_t> sizes;
                                 for (const c10::SymInt& size : args.tensor("self").sym_sizes()) {
                                   sizes.push_back(size.guard_int(__FILE__, __LINE__));
                                 }
                                 return {{"xdiff_shape", sizes}, {"self", c10::IValue()}};
                               }},
  });
  define({
      .schema = "npu_roi_alignbk(Tensor self, Tensor rois, int[] xdiff_shape, int pooled_width, "
                "int pooled_height, float spatial_scale, int sample_num, int? roi_end_mode=None) "
                "-> Tensor",
      .doc = "The gradient of `npu_roi_align`.",
      .infer = [](const Arguments& args) -> Shapes {
        require_rank(args, "self", 4);
        require_rank(args, "rois", 2);
        const std::vector<std::int64_t> sizes = args.integers("xdiff_shape");
        require(args, sizes.size() == 4 && sizes[2] > 0 && sizes[3] > 0,
                "xdiff_shape should be that of the images");
        return {Shape(c10::fromIntArrayRefSlow(sizes), args.tensor("self").scalar_type())};
      },
      .validate = validate_regions,
      .compute = roi_align_backward,
  });
}

const Registration kRoiAlign(define_roi_align);

}  // namespace
}  // namespace foothill::vendor_ops
