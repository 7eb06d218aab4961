#include "runtime/memory/history.h"

#include <c10/util/ApproximateClock.h>

#include <atomic>
#include <deque>
#include <map>

#include "runtime/base/immortal.h"
#include "runtime/base/lock.h"

namespace foothill::runtime::history {
namespace {

struct Log {
  std::size_t max_entries = 0;
  std::map<c10::DeviceIndex, std::deque<Entry>> by_card;
  /// By address, the latest entry of each block that is allocated, or freed and not yet recycled.
  std::unordered_map<const void*, Entry> active;
};

// Written under the runtime's lock, which also guards the log.
std::atomic<bool> recording = false;
std::atomic<Stack (*)()> stack_reader = nullptr;

thread_local Stack caller = 0;

Log& the_log() {
  static auto& only = immortal<Log>();
  return only;
}

/// Calls `change` with the log, under the lock, if a history is being recorded.
void if_recording(const auto& change) {
  if (recording.load(std::memory_order_relaxed)) [[unlikely]] {
    const Lock lock;
    if (recording) {
      change(the_log());
    }
  }
}

void trim(std::deque<Entry>& entries) {
  while (entries.size() > the_log().max_entries) {
    entries.pop_front();
  }
}

Entry append(Action action, c10::Stream stream, const void* data, std::size_t size, Stack stack,
             std::size_t device_free = 0) {
  const Entry entry{.action = action,
                    .stream = stream,
                    .data = data,
                    .size = size,
                    .time = c10::getTime(),
                    .stack = stack,
                    .device_free = device_free};
  std::deque<Entry>& entries = the_log().by_card[stream.device_index()];
  entries.push_back(entry);
  trim(entries);
  return entry;
}

}  // namespace

void start(Settings settings) {
  const Lock lock;
  the_log().max_entries = settings.max_entries;
  for (auto& [card, entries] : the_log().by_card) {
    trim(entries);
  }
  stack_reader = settings.read_stack;
  recording = true;
}

void stop() {
  const Lock lock;
  recording = false;
  stack_reader = nullptr;
  the_log() = {};
}

std::vector<Entry> entries() {
  const Lock lock;
  std::vector<Entry> all;
  for (const auto& [card, entries] : the_log().by_card) {
    all.insert(all.end(), entries.begin(), entries.end());
  }
  return all;
}

std::unordered_map<const void*, Stack> stacks_of_blocks() {
  const Lock lock;
  std::unordered_map<const void*, Stack> stacks;
  for (const auto& [data, entry] : the_log().active) {
    stacks.emplace(data, entry.stack);
  }
  return stacks;
}

void note_caller() {
  if (recording.load(std::memory_order_relaxed)) [[unlikely]] {
    const auto read = stack_reader.load();
    caller = read == nullptr ? 0 : read();
  }
}

void allocated(c10::Stream stream, const void* data, std::size_t requested) {
  if_recording([&](Log& log) {
    log.active.insert_or_assign(data, append(Action::kAlloc, stream, data, requested, caller));
  });
}

void freed(c10::Stream stream, const void* data, std::size_t requested) {
  if_recording([&](Log& log) {
    const auto found = log.active.find(data);
    const Stack stack = found == log.active.end() ? 0 : found->second.stack;
    log.active.insert_or_assign(data,
                                append(Action::kFreeRequested, stream, data, requested, stack));
  });
}

void recycled(const void* data) {
  if_recording([&](Log& log) {
    if (const auto block = log.active.extract(data)) {
      const Entry& last = block.mapped();
      append(Action::kFreeCompleted, last.stream, data, last.size, last.stack);
    }
  });
}

void segment_added(c10::Stream stream, const void* data, std::size_t size) {
  if_recording([&](Log& /*log*/) { append(Action::kSegmentAlloc, stream, data, size, caller); });
}

void segment_released(c10::Stream stream, const void* data, std::size_t size) {
  if_recording([&](Log& /*log*/) { append(Action::kSegmentFree, stream, data, size, 0); });
}

void pages_mapped(c10::Stream stream, const void* data, std::size_t size) {
  if_recording([&](Log& /*log*/) { append(Action::kSegmentMap, stream, data, size, caller); });
}

void pages_unmapped(c10::Stream stream, const void* data, std::size_t size) {
  if_recording([&](Log& /*log*/) { append(Action::kSegmentUnmap, stream, data, size, 0); });
}

void out_of_memory(c10::Stream stream, std::size_t size, std::size_t device_free) {
  if_recording([&](Log& /*log*/) {
    append(Action::kOutOfMemory, stream, nullptr, size, caller, device_free);
  });
}

}  // namespace foothill::runtime::history
