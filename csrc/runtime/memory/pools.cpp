#include "runtime/memory/pools.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <ranges>
#include <utility>
#include <vector>

#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"

namespace foothill::runtime {
namespace {

struct Pools {
  struct Entry {
    PoolIndex index = 0;
    int users = 0;
  };

  std::map<PoolId, Entry> in_use;
  /// An id that comes back after its last user gets a new index, and so none of the old segments.
  PoolIndex last_index = 0;
  std::vector<const PoolRoute*> routes;
};

Pools& pools() {
  static auto& instance = immortal<Pools>();
  return instance;
}

}  // namespace

PoolId new_pool_id() {
  static std::atomic<std::uint64_t> last = 0;
  return {0, ++last};
}

Pool::Pool(PoolId id) : id_(std::move(id)) {
  const Lock lock;
  Pools::Entry& entry = pools().in_use[id_];
  if (entry.users++ == 0) {
    entry.index = ++pools().last_index;
  }
  index_ = entry.index;
}

Pool::~Pool() {
  const Lock lock;
  const auto found = pools().in_use.find(id_);
  if (--found->second.users == 0) {
    pools().in_use.erase(found);
  }
}

int Pool::use_count() const {
  const Lock lock;
  return pools().in_use.at(id_).users;
}

PoolRoute::PoolRoute(const Pool& pool, std::function<bool(c10::Stream)> filter)
    : pool_(pool.index()), filter_(std::move(filter)) {
  const Lock lock;
  pools().routes.push_back(this);
}

PoolRoute::~PoolRoute() {
  const Lock lock;
  std::erase(pools().routes, this);
}

PoolIndex PoolRoute::pool_for(c10::Stream stream) {
  for (const PoolRoute* route : pools().routes | std::views::reverse) {
    if (route->filter_(stream)) {
      return route->pool_;
    }
  }
  return 0;
}

bool has_users(PoolIndex pool) {
  return id_of(pool) != PoolId{};
}

PoolId id_of(PoolIndex pool) {
  const auto found = std::ranges::find_if(
      pools().in_use, [=](const auto& entry) { return entry.second.index == pool; });
  return found == pools().in_use.end() ? PoolId{} : found->first;
}

}  // namespace foothill::runtime
