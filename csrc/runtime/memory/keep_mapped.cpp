#include "runtime/memory/keep_mapped.h"

#include <algorithm>
#include <vector>

#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"

namespace foothill::runtime {
namespace {

std::vector<const KeepMapped*>& keepers() {
  static auto& instance = immortal<std::vector<const KeepMapped*>>();
  return instance;
}

}  // namespace

KeepMapped::KeepMapped(std::span<const check::Access> accesses) : accesses_(accesses) {
  const Lock lock;
  keepers().push_back(this);
}

KeepMapped::~KeepMapped() {
  const Lock lock;
  std::erase(keepers(), this);
}

bool KeepMapped::covers(check::Range bytes) {
  return std::ranges::any_of(keepers(), [bytes](const KeepMapped* keeper) {
    return std::ranges::any_of(keeper->accesses_, [bytes](const check::Access& access) {
      return access.bytes.hull().overlaps(bytes);
    });
  });
}

}  // namespace foothill::runtime
