#include "check/checker.h"

#include <algorithm>

namespace foothill::check {
namespace {

constexpr std::size_t kRecordsBetweenSweeps = 16384;

}  // namespace

StreamIndex Checker::add_stream() {
  streams_.emplace_back();
  return streams_.size() - 1;
}

Tick Checker::begin_task(StreamIndex stream) {
  end_of(stream);
  streams_[stream].clock.set(stream, ++now_);
  return now_;
}

std::vector<Conflict> Checker::conflicts(StreamIndex stream, const Access& access) const {
  std::vector<Conflict> found;
  for (StreamIndex other = 0; other < streams_.size(); ++other) {
    const Tick done = streams_[stream].clock[other];
    const auto search = [&](const Shadow& shadow, bool write) {
      if (shadow.latest() <= done) {
        return;
      }
      shadow.find(access.bytes, access.coverage, done, [&](Range range, const Record& record) {
        found.push_back({.stream = other,
                         .write = write,
                         .record = record,
                         .bytes = range.intersection(access.bytes.hull())});
      });
    };
    search(streams_[other].writes, true);
    if (access.write) {
      search(streams_[other].reads, false);
    }
  }
  return found;
}

void Checker::record(StreamIndex stream, const Access& access, const Record& record) {
  Stream& own = streams_[stream];
  (access.write ? own.writes : own.reads).insert(access.bytes, access.coverage, record);
  if (records_until_sweep_-- == 0) {
    sweep();
  }
}

const Clock& Checker::end_of(StreamIndex stream) {
  // Whatever a stream is given from now on starts after all that the host has waited for.
  Stream& own = streams_[stream];
  if (own.host_waits != host_waits_) {
    own.clock.join(host_);
    own.host_waits = host_waits_;
  }
  return own.clock;
}

void Checker::stream_waits(StreamIndex stream, const Clock& point) {
  streams_[stream].clock.join(point);
}

void Checker::host_waits(const Clock& point) {
  host_.join(point);
  ++host_waits_;
}

Clock Checker::everything() const {
  Clock all;
  for (const Stream& stream : streams_) {
    all.join(stream.clock);
  }
  return all;
}

void Checker::forget(Range block, const Clock& point) {
  for (StreamIndex stream = 0; stream < streams_.size(); ++stream) {
    if (point[stream] != 0) {
      streams_[stream].reads.erase(block, point[stream]);
      streams_[stream].writes.erase(block, point[stream]);
    }
  }
}

std::size_t Checker::size() const {
  std::size_t total = 0;
  for (const Stream& stream : streams_) {
    total += stream.reads.size() + stream.writes.size();
  }
  return total;
}

/// Forgets the accesses that the host has waited for, since nothing can race with them. The more
/// records remain, the later the next sweep, which keeps the cost per record constant.
void Checker::sweep() {
  forget({.begin = 0, .end = kNowhere}, host_);
  records_until_sweep_ = std::max(kRecordsBetweenSweeps, size());
}

}  // namespace foothill::check
