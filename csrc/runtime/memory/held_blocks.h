#pragma once

#include <c10/core/Stream.h>

#include <algorithm>
#include <list>
#include <unordered_map>
#include <vector>

#include "runtime/races/tracker.h"
#include "runtime/streams/event.h"

namespace foothill::runtime {

/// Keeps freed blocks from being reused while streams that were named for them may still have work
/// from before the free. Not thread safe.
///
/// The emulator's streams are always done, and a card's get there some time. So a block stays until
/// the program has waited for them, or until so much is held that any card would have caught up.
template <typename Key>
class HeldBlocks {
 public:
  void record_use(Key block, c10::Stream stream) { use(block, stream).recorded = true; }

  /// A use that can be taken back.
  void begin_use(Key block, c10::Stream stream) { ++use(block, stream).open; }

  void end_use(Key block, c10::Stream stream) {
    --use(block, stream).open;
    std::vector<Use>& uses = uses_[block];
    std::erase_if(uses, [](const Use& each) { return !each.recorded && each.open <= 0; });
    if (uses.empty()) {
      uses_.erase(block);
    }
  }

  /// Called when a block is freed. False if nothing stands in the way of its reuse.
  bool hold(Key block, const void* data, std::size_t size) noexcept {
    if (uses_.empty()) {
      return false;
    }
    const auto uses = uses_.extract(block);
    if (uses.empty()) {
      return false;
    }
    bytes_ += size;
    Held& held = held_.emplace_back(Held{.block = block,
                                         .data = data,
                                         .size = size,
                                         .unmarked = std::move(uses.mapped()),
                                         .events = {},
                                         .point = {}});
    try {
      mark(held);
    } catch (const std::exception&) {
      return true;  // A later event will do as well. A forked child never gets one.
    }
    return true;
  }

  /// Hands over the blocks whose streams have caught up, oldest first.
  template <typename Reuse>
  void collect(const Reuse& reuse) {
    for (auto held = held_.begin(); held != held_.end();) {
      mark(*held);
      const bool overdue = held_.size() > kMostBlocks || bytes_ - held->size > kMostBytes;
      if ((overdue || races::host_knows(held->point)) &&
          std::ranges::all_of(held->events, &Event::poll)) {
        hand_over(held++, reuse);
      } else {
        ++held;
      }
    }
  }

  /// Waits for the streams, and hands over every block that no capture still needs.
  template <typename Reuse>
  void drain(const Reuse& reuse) {
    for (auto held = held_.begin(); held != held_.end();) {
      mark(*held);
      if (std::ranges::any_of(held->events, &Event::is_captured)) {
        ++held;
      } else {
        std::ranges::for_each(held->events, &Event::wait);
        hand_over(held++, reuse);
      }
    }
  }

 private:
  static constexpr std::size_t kMostBlocks = 32;
  static constexpr std::size_t kMostBytes = std::size_t{256} << 20;

  struct Use {
    c10::Stream stream;
    bool recorded = false;
    int open = 0;
  };

  struct Held {
    Key block;
    const void* data;
    std::size_t size;
    /// The uses that have no event yet.
    std::vector<Use> unmarked;
    std::list<Event> events;
    check::Clock point;
  };

  static void mark(Held& held) {
    for (; !held.unmarked.empty(); held.unmarked.pop_back()) {
      held.point.join(held.events.emplace_back(held.unmarked.back().stream).clock());
    }
  }

  Use& use(Key block, c10::Stream stream) {
    std::vector<Use>& uses = uses_[block];
    const auto found = std::ranges::find(uses, stream, &Use::stream);
    return found != uses.end() ? *found : uses.emplace_back(Use{.stream = stream});
  }

  template <typename Reuse>
  void hand_over(std::list<Held>::iterator held, const Reuse& reuse) {
    races::reused(held->data, held->size, held->point);
    reuse(held->block);
    bytes_ -= held->size;
    held_.erase(held);
  }

  std::unordered_map<Key, std::vector<Use>> uses_;
  std::list<Held> held_;
  std::size_t bytes_ = 0;
};

}  // namespace foothill::runtime
