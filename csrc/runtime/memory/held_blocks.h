#pragma once

#include <c10/core/Stream.h>

#include <algorithm>
#include <list>
#include <unordered_map>
#include <vector>

#include "runtime/event.h"

namespace foothill::runtime {

/// Keeps freed blocks from being reused while streams that were named for them still have work
/// from before the free. Not thread safe.
template <typename Key>
class HeldBlocks {
 public:
  void record_use(Key block, c10::Stream stream) {
    std::vector<c10::Stream>& streams = uses_[block];
    if (std::ranges::find(streams, stream) == streams.end()) {
      streams.push_back(stream);
    }
  }

  /// Called when a block is freed. False if nothing stands in the way of its reuse.
  bool hold(Key block) noexcept {
    if (uses_.empty()) {
      return false;
    }
    const auto uses = uses_.extract(block);
    if (uses.empty()) {
      return false;
    }
    try {
      Held held{.block = block, .events = {}};
      for (const c10::Stream stream : uses.mapped()) {
        held.events.emplace_back(stream);
      }
      held_.push_back(std::move(held));
    } catch (const std::exception&) {
      // Without an event, as in a forked child, the block is never known to be safe again.
      return true;
    }
    return true;
  }

  /// Hands over the blocks whose streams have caught up.
  template <typename Reuse>
  void collect(const Reuse& reuse) {
    held_.remove_if([&](const Held& held) {
      const bool done = std::ranges::all_of(held.events, &Event::query);
      if (done) {
        reuse(held.block);
      }
      return done;
    });
  }

  /// Waits for the streams, and hands over every block.
  template <typename Reuse>
  void drain(const Reuse& reuse) {
    for (const Held& held : held_) {
      std::ranges::for_each(held.events, &Event::synchronize);
    }
    collect(reuse);
  }

 private:
  struct Held {
    Key block;
    std::list<Event> events;
  };

  std::unordered_map<Key, std::vector<c10::Stream>> uses_;
  std::list<Held> held_;
};

}  // namespace foothill::runtime
