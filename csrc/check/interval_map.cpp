#include "check/interval_map.h"

#include <cstdint>
#include <limits>

namespace foothill::check {

void IntervalMap::assign(Range range, const Record& record) {
  constexpr std::size_t kCachedFrom = 256;
  const Entry assigned{.begin = range.begin, .record = record};
  // The usual case: a loop uses the same tensors, or the same blocks, again.
  if (Entries::value_type* const cached = recent_ ? recent(range.end) : nullptr;
      cached != nullptr && cached->first == range.end && cached->second.begin == range.begin) {
    cached->second = assigned;
    return;
  }
  auto entry = by_end_.upper_bound(range.begin);
  if (entry != by_end_.end() && entry->first == range.end && entry->second.begin >= range.begin) {
    entry->second = assigned;
  } else {
    entry = by_end_.emplace_hint(cut(entry, range, std::numeric_limits<Tick>::max()), range.end,
                                 assigned);
  }
  if (by_end_.size() >= kCachedFrom) {
    if (!recent_) {
      recent_ = std::make_unique<decltype(recent_)::element_type>();
    }
    recent(range.end) = &*entry;
  }
}

IntervalMap::Entries::value_type*& IntervalMap::recent(Address end) {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return (*recent_)[(static_cast<std::uint64_t>(end) * kGoldenRatio) >> (64U - kRecentBits)];
}

void IntervalMap::erase(Range range, Tick done) {
  cut(by_end_.upper_bound(range.begin), range, done);
}

IntervalMap::Entries::iterator IntervalMap::cut(Entries::iterator entry, Range range, Tick done) {
  while (entry != by_end_.end() && entry->second.begin < range.end) {
    if (entry->second.record.tick > done) {
      ++entry;
      continue;
    }
    if (entry->second.begin < range.begin) {
      by_end_.emplace_hint(entry, range.begin, entry->second);
    }
    if (entry->first > range.end) {
      entry->second.begin = range.end;
      break;
    }
    if (recent_) {
      recent(entry->first) = nullptr;
    }
    entry = by_end_.erase(entry);
  }
  return entry;
}

}  // namespace foothill::check
