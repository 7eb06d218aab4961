#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace foothill::check {

/// Streams are numbered from 0, without gaps, over all devices.
using StreamIndex = std::size_t;

/// Tasks are numbered from 1, in the order of their submission to any stream.
using Tick = std::uint64_t;

/// A vector clock: for each stream, the last task that is known to be done.
class Clock {
 public:
  Tick operator[](StreamIndex stream) const { return stream < ticks_.size() ? ticks_[stream] : 0; }

  void set(StreamIndex stream, Tick tick) {
    ticks_.resize(std::max(ticks_.size(), stream + 1));
    ticks_[stream] = tick;
  }

  void join(const Clock& other) {
    ticks_.resize(std::max(ticks_.size(), other.ticks_.size()));
    for (StreamIndex stream = 0; stream < other.ticks_.size(); ++stream) {
      ticks_[stream] = std::max(ticks_[stream], other.ticks_[stream]);
    }
  }

  bool covers(const Clock& other) const {
    for (StreamIndex stream = 0; stream < other.ticks_.size(); ++stream) {
      if ((*this)[stream] < other.ticks_[stream]) {
        return false;
      }
    }
    return true;
  }

 private:
  std::vector<Tick> ticks_;
};

}  // namespace foothill::check
