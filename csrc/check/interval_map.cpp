#include "check/interval_map.h"

#include <limits>

namespace foothill::check {

void IntervalMap::assign(Range range, const Record& record) {
  const auto entry = by_end_.upper_bound(range.begin);
  // The usual case: a loop uses the same tensors, or the same blocks, again.
  if (entry != by_end_.end() && entry->first == range.end && entry->second.begin >= range.begin) {
    entry->second = {.begin = range.begin, .record = record};
    return;
  }
  by_end_.emplace_hint(cut(entry, range, std::numeric_limits<Tick>::max()), range.end,
                       Entry{.begin = range.begin, .record = record});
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
    entry = by_end_.erase(entry);
  }
  return entry;
}

}  // namespace foothill::check
