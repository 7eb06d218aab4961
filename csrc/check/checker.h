#pragma once

#include <span>
#include <vector>

#include "check/clock.h"
#include "check/shadow.h"

namespace foothill::check {

struct Access {
  Footprint bytes;
  bool write = false;
  Coverage coverage = Coverage::kAll;
  /// The start of the block that holds the bytes. The checker does not look at it.
  const void* block = nullptr;
};

/// An earlier access that a new one is not ordered after.
struct Conflict {
  StreamIndex stream;
  bool write;
  Record record;
  /// Encloses the bytes that both touch.
  Range bytes;
};

/// Finds data races with vector clocks: two accesses to one byte, one of them a write, neither
/// known to be done before the other starts. Not thread safe.
///
/// The host has one clock for all its threads. How they order each other cannot be seen from here,
/// so what one has waited for counts as known to all. Accesses are kept by address, whichever block
/// holds it, so the early reuse of a freed block is a race like any other.
class Checker {
 public:
  StreamIndex add_stream();

  /// Starts a task on the stream. The two calls below refer to it until the next one starts.
  Tick begin_task(StreamIndex stream);
  /// The conflicts that the access would have.
  std::vector<Conflict> conflicts(StreamIndex stream, const Access& access) const;
  void record(StreamIndex stream, const Access& access, const Record& record);

  /// What is done once the stream has run all that it has been given: an event's content.
  const Clock& end_of(StreamIndex stream);
  void stream_waits(StreamIndex stream, const Clock& point);
  void host_waits(const Clock& point);
  /// What is done once every stream has run all that it has been given.
  Clock everything() const;
  const Clock& host() const { return host_; }
  /// The last task started on any stream.
  Tick now() const { return now_; }

  /// Forgets the accesses to `block` that `point` covers. For a block that is about to be reused.
  void forget(Range block, const Clock& point);

  /// The number of accesses that are remembered.
  std::size_t size() const;

 private:
  struct Stream {
    Clock clock;
    /// How many of the host's waits the clock includes.
    std::uint64_t host_waits = 0;
    Shadow reads;
    Shadow writes;
  };

  void sweep();

  std::vector<Stream> streams_;
  Clock host_;
  std::uint64_t host_waits_ = 0;
  Tick now_ = 0;
  std::size_t records_until_sweep_ = 0;
};

}  // namespace foothill::check
