#include "runtime/streams/resources.h"

#include <array>
#include <atomic>

#include "driver/visible_devices.h"
#include "runtime/base/context.h"
#include "runtime/findings/limits.h"

namespace foothill::runtime {
namespace {

std::atomic<int>& claimed(ResourceClaim::Kind kind, c10::DeviceIndex device) {
  static std::array<std::array<std::atomic<int>, driver::kMaxDevices>, 2> counts{};
  return counts[static_cast<std::size_t>(kind)][static_cast<unsigned char>(device)];
}

}  // namespace

// The errors are those of vllm-project/vllm-ascend#8393, and of rt_error_codes.h in hicann/runtime.
ResourceClaim::ResourceClaim(const char* op, Kind kind, c10::DeviceIndex device, int count)
    : kind_(kind), device_(device), count_(count) {
  const chip::Family& family = *current_chip().family;
  const int wanted = claimed(kind, device) + count;
  if (kind == Kind::kStream && wanted >= family.streams) {  // One is the default stream.
    limits::refuse(op,
                   c10::str("NPU function error: AclmdlRICaptureBegin, error code is 207005\n"
                            "EE9999: Alloc sq cq fail. The card has ",
                            family.streams,
                            " streams, and a live graph holds one for each stream of its capture. "
                            "Capture fewer graphs, or delete some."),
                   kAclCallFailed);
  }
  if (kind == Kind::kEvent && wanted > family.events) {
    limits::refuse(op,
                   c10::str("NPU function error: aclrtCreateEventWithFlag, error code is 207007\n"
                            "The card has ",
                            family.events, " events, and each ExternalEvent holds one."),
                   kAclCallFailed);
  }
  claimed(kind, device) += count;
}

ResourceClaim::~ResourceClaim() {
  claimed(kind_, device_) -= count_;
}

}  // namespace foothill::runtime
