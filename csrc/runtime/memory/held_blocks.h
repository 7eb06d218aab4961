#pragma once

#include <c10/core/Stream.h>

#include <algorithm>
#include <list>
#include <unordered_map>
#include <vector>

#include "runtime/races/tracker.h"
#include "runtime/streams/event.h"

namespace foothill::runtime {

/// Keeps a freed block from being reused while a stream that `record_stream` named for it may still
/// have work from before the free. Not thread safe.
///
/// The emulator's streams are always done, and a card's get there some time. So a block stays until
/// the program has waited for them, or until so much is held that any card would have caught up.
template <typename Key>
class HeldBlocks {
 public:
  void record_use(Key block, c10::Stream stream) { use(block, stream).recorded = true; }

  /// Undoes `record_use`.
  void forget_use(Key block, c10::Stream stream) {
    use(block, stream).recorded = false;
    begin_use(block, stream);
    end_use(block, stream);
  }

  /// Like `record_use`, until the matching `end_use`.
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
                                         .without_event = std::move(uses.mapped()),
                                         .events = {},
                                         .point = {}});
    try {
      record_events(held);
    } catch (const std::exception&) {
      return true;  // `collect` tries again. A forked child cannot record events.
    }
    return true;
  }

  /// Hands over the blocks whose streams have caught up, oldest first.
  template <typename Reuse>
  void collect(const Reuse& reuse) {
    // These can be many, so each call gives up at the first that is not ready, and moves it back.
    while (!unfinished_.empty()) {
      if (!std::ranges::all_of(unfinished_.front().events, &Event::poll)) {
        unfinished_.splice(unfinished_.end(), unfinished_, unfinished_.begin());
        break;
      }
      hand_over(unfinished_, unfinished_.begin(), reuse);
    }
    for (auto next = held_.begin(); next != held_.end();) {
      const auto held = next++;
      record_events(*held);
      const bool overdue = held_.size() > kMostBlocks || bytes_ - held->size > kMostBytes;
      if (overdue || races::host_knows(held->point)) {
        const bool done = std::ranges::all_of(held->events, &Event::poll);
        bytes_ -= held->size;
        if (done) {
          hand_over(held_, held, reuse);
        } else {
          unfinished_.splice(unfinished_.end(), held_, held);
        }
      }
    }
  }

  /// Waits for the streams, and hands over every block that no capture or blocked stream needs.
  template <typename Reuse>
  void drain(const Reuse& reuse) {
    std::ranges::for_each(held_, record_events);
    unfinished_.splice(unfinished_.end(), held_);
    bytes_ = 0;
    for (auto held = unfinished_.begin(); held != unfinished_.end();) {
      if (std::ranges::any_of(held->events, &Event::is_captured) ||
          std::ranges::any_of(held->events, &Event::is_queued)) {
        ++held;
      } else {
        std::ranges::for_each(held->events, &Event::wait);
        hand_over(unfinished_, held++, reuse);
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
    std::vector<Use> without_event;
    std::list<Event> events;
    check::Clock point;
  };

  static void record_events(Held& held) {
    for (; !held.without_event.empty(); held.without_event.pop_back()) {
      held.point.join(held.events.emplace_back(held.without_event.back().stream).clock());
    }
  }

  Use& use(Key block, c10::Stream stream) {
    std::vector<Use>& uses = uses_[block];
    const auto found = std::ranges::find(uses, stream, &Use::stream);
    return found != uses.end() ? *found : uses.emplace_back(Use{.stream = stream});
  }

  template <typename Reuse>
  static void hand_over(std::list<Held>& list, std::list<Held>::iterator held, const Reuse& reuse) {
    for (const Event& event : held->events) {
      held->point.join(event.clock());  // It was not known while the event was queued.
    }
    races::reused(held->data, held->size, held->point);
    reuse(held->block);
    list.erase(held);
  }

  std::unordered_map<Key, std::vector<Use>> uses_;
  std::list<Held> held_;
  /// The size of `held_`.
  std::size_t bytes_ = 0;
  /// Blocks that are due, but whose streams are being captured, blocked or running a collective.
  std::list<Held> unfinished_;
};

}  // namespace foothill::runtime
