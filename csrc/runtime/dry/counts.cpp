#include "runtime/dry/counts.h"

#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"

namespace foothill::runtime::dry {
namespace {

Counts& running_counts() {
  static auto& instance = immortal<Counts>();
  return instance;
}

}  // namespace

void count_flops(double flops) {
  const Lock lock;
  running_counts().flops += flops;
}

void count_collective(const char* name, int ranks, std::uint64_t bytes) {
  const Lock lock;
  Traffic& traffic = running_counts().collectives[{name, ranks}];
  ++traffic.calls;
  traffic.bytes += bytes;
}

Counts take_counts() {
  const Lock lock;
  return std::exchange(running_counts(), {});
}

}  // namespace foothill::runtime::dry
