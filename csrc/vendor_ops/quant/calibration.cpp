// Input feature map reconstruction: a search for the int8 scale that loses least of some data.
// Source: Ascend/op-plugin, test/test_base_ops/test_ifmr.py.

#include <algorithm>
#include <cmath>
#include <limits>

#include "vendor_ops/framework/checks.h"
#include "vendor_ops/framework/definition.h"

namespace foothill::vendor_ops {
namespace {

/// The lower edge of the histogram's bin in which this share of the data is reached.
double quantile(const Arguments& args, double share) {
  const at::Tensor reached = args.tensor("cumsum").to(at::kFloat).div(args.tensor("data").numel());
  return std::lerp(args.tensor("data_min").item<double>(), args.tensor("data_max").item<double>(),
                   reached.lt(share).to(at::kDouble).mean().item<double>());
}

Tensors best_scale(const Arguments& args) {
  const at::Tensor data = upcast(args.tensor("data"));
  const bool has_offset = args.flag("with_offset");
  const double low = quantile(args, 1 - args.number("min_percentile"));
  const double high = quantile(args, args.number("max_percentile"));
  const double start = args.number("search_start");
  const double step = args.number("search_step");
  const double tries = std::ceil((args.number("search_end") - start) / step);
  const at::Tensor best = data.new_zeros({2});
  double least = std::numeric_limits<double>::infinity();
  for (int index = 0; index < tries; ++index) {
    const double factor = start + (index * step);
    double scale = has_offset ? ((std::max(high, 0.0) * factor) - std::min(low, 0.0)) / 255
                              : std::max(std::abs(low), std::abs(high)) * factor / 127;
    scale = scale < std::numeric_limits<float>::epsilon() ? 1 : scale;
    const double offset = has_offset ? -std::nearbyint(std::min(low, 0.0) / scale) - 128 : 0;
    const at::Tensor restored =
        data.div(scale).round_().clamp_(-128 - offset, 127 - offset).mul_(scale);
    if (const auto loss = restored.sub_(data).square_().sum().item<double>(); loss < least) {
      least = loss;
      best[0].fill_(scale);
      best[1].fill_(offset);
    }
  }
  return best.unbind(0);
}

void define_calibration() {
  define({
      .schema = "npu_ifmr(Tensor data, Tensor data_min, Tensor data_max, Tensor cumsum, "
                "float min_percentile, float max_percentile, float search_start, "
                "float search_end, float search_step, bool with_offset) -> (Tensor, Tensor)",
      .doc = "The scale and offset with which int8 reproduces `data` best, among those searched.",
      .infer = [](const Arguments& args) -> Shapes {
        const Shape one(args.tensor("data_min").sym_sizes(), at::kFloat);
        return {one, one};
      },
      .validate =
          [](Arguments& args) {
            check_floats(args, "data");
            require_numel(args, "data_min", {1});
            require_numel(args, "data_max", {1});
            require(args, args.number("search_step") > 0, "search_step should be positive");
          },
      .compute = best_scale,
  });
}

const Registration kCalibration(define_calibration);

}  // namespace
}  // namespace foothill::vendor_ops
