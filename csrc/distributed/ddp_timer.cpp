#include "distributed/ddp_timer.h"

#include <c10/core/Device.h>
#include <c10/util/Registry.h>

#include <memory>
#include <optional>
#include <torch/csrc/distributed/c10d/reducer_timer.hpp>

#include "runtime/base/context.h"

namespace foothill::distributed {
namespace {

class HostTimer final : public c10d::Timer {
 public:
  std::optional<std::int64_t> measureDifference(Event start, Event end) override {
    const std::optional<std::int64_t> from = getTimestamp(start);
    const std::optional<std::int64_t> to = getTimestamp(end);
    // A step without a backward pass leaves the times of the one before.
    return from && to && *from <= *to ? std::optional(*to - *from) : std::nullopt;
  }
};

}  // namespace

void register_ddp_timer() {
  if (!c10d::TimerRegistry()->Has(runtime::kNpu)) {
    c10d::TimerRegistry()->Register(
        runtime::kNpu, [](c10::Device /*device*/) { return std::make_unique<HostTimer>(); });
  }
}

}  // namespace foothill::distributed
