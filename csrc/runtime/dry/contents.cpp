#include "runtime/dry/contents.h"

#include <c10/util/flat_hash_map.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "runtime/base/context.h"
#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"

namespace foothill::runtime::dry {
namespace {

struct MarkedBlocks {
  std::mutex mutex;
  ska::flat_hash_map<const void*, Contents> contents;
};

MarkedBlocks& marked_blocks() {
  static auto& instance = immortal<MarkedBlocks>();
  return instance;
}

/// Guarded by the lock. A weak reference keeps another storage from getting the same address.
struct MarkedStorages {
  std::unordered_map<const c10::StorageImpl*, c10::weak_intrusive_ptr<c10::StorageImpl>> storages;
  std::size_t alive_at_last_sweep = 0;
};

MarkedStorages& marked_storages() {
  static auto& instance = immortal<MarkedStorages>();
  return instance;
}

std::atomic<bool> reached_the_host = false;

/// Reading a page that was never touched costs the host no memory. Writing it would.
void zero_if_needed(char* data, std::size_t bytes) {
  if (bytes > 0 && (data[0] != 0 || std::memcmp(data, data + 1, bytes - 1) != 0)) {
    std::memset(data, 0, bytes);
  }
}

}  // namespace

Contents contents_of(const void* block) {
  MarkedBlocks& marked = marked_blocks();
  const std::scoped_lock lock(marked.mutex);
  const auto found = marked.contents.find(block);
  return found == marked.contents.end() ? Contents() : found->second;
}

void set_contents(const void* block, Contents contents) {
  MarkedBlocks& marked = marked_blocks();
  const std::scoped_lock lock(marked.mutex);
  if (contents.stand_in && block != nullptr) {
    marked.contents[block] = contents;
  } else {
    marked.contents.erase(block);
  }
}

bool holds_stand_ins(const c10::Storage& host) {
  if (!reached_the_host) {
    return false;
  }
  const Lock lock;
  return marked_storages().storages.contains(host.unsafeGetStorageImpl());
}

void set_holds_stand_ins(const c10::Storage& host, bool holds) {
  const Lock lock;
  auto& [storages, alive_at_last_sweep] = marked_storages();
  if (!holds) {
    storages.erase(host.unsafeGetStorageImpl());
    return;
  }
  reached_the_host = true;
  if (storages.size() > 2 * alive_at_last_sweep) {
    std::erase_if(storages, [](const auto& entry) { return entry.second.expired(); });
    alive_at_last_sweep = storages.size();
  }
  storages.emplace(host.unsafeGetStorageImpl(), host.getWeakStorageImpl());
}

bool has_reached_the_host() noexcept {
  return reached_the_host;
}

void blank(void* data, std::size_t bytes) {
  static const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  char* const begin = static_cast<char*>(data);
  std::size_t rest = bytes;
  if (std::align(page, page, data, rest) == nullptr) {
    zero_if_needed(begin, bytes);
    return;
  }
  const std::size_t whole_pages = rest / page * page;
  zero_if_needed(begin, bytes - rest);
  releasing_driver().discard(data, whole_pages);
  zero_if_needed(static_cast<char*>(data) + whole_pages, rest - whole_pages);
}

}  // namespace foothill::runtime::dry
