#include "check/checker.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bitset>
#include <random>
#include <vector>

#include "check/interval_map.h"

namespace foothill::check {
namespace {

constexpr std::size_t kBytes = 512;
using Bytes = std::bitset<kBytes>;

/// A strided view, and its bytes counted out one by one.
struct View {
  Footprint footprint;
  Bytes bytes;
};

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(engine_() % limit); }

  /// Any strides at all: broadcast, overlapping or interleaved.
  View view() {
    const std::int64_t itemsize = 1U << static_cast<unsigned>(below(3));
    const std::int64_t start = below(100);
    std::vector<std::int64_t> sizes(below(4));
    std::vector<std::int64_t> strides(sizes.size());
    Bytes bytes = Bytes((1U << static_cast<unsigned>(itemsize)) - 1) << start;
    for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
      sizes[dim] = 1 + below(5);
      strides[dim] = below(9);
      const Bytes slice = bytes;
      for (std::int64_t index = 1; index < sizes[dim]; ++index) {
        bytes |= slice << (index * strides[dim] * itemsize);
      }
    }
    return {.footprint = Footprint::of_tensor(start, itemsize, sizes, strides), .bytes = bytes};
  }

 private:
  std::minstd_rand engine_;
};

Access bytes(Address begin, Address end, bool write, Coverage coverage = Coverage::kAll) {
  return {.bytes = Footprint({.begin = begin, .end = end}), .write = write, .coverage = coverage};
}

/// Submits a task with one access, and says whether it raced.
bool races(Checker& checker, StreamIndex stream, const Access& access) {
  const Tick tick = checker.begin_task(stream);
  const bool found = !checker.conflicts(stream, access).empty();
  checker.record(stream, access, {.tick = tick});
  return found;
}

Checker with_streams(int count) {
  Checker checker;
  for (int stream = 0; stream < count; ++stream) {
    checker.add_stream();
  }
  return checker;
}

TEST(Footprint, FindsItsNextByte) {
  for (unsigned seed = 1; seed <= 2000; ++seed) {
    const View view = Dice(seed).view();
    Address expected = kNowhere;
    for (Address address = kBytes - 1; address >= 0; --address) {
      expected = view.bytes[address] ? address : expected;
      ASSERT_EQ(view.footprint.first_from(address), expected) << "seed " << seed;
    }
  }
}

/// The model knows no clocks: each party has the set of all tasks that come before it.
void compare_with_model(unsigned seed) {
  constexpr int kStreams = 3;
  using Tasks = std::bitset<64>;
  struct Past {
    Bytes bytes;
    bool write;
  };

  Dice dice(seed);
  Checker checker = with_streams(kStreams);
  std::vector<Past> past;
  std::array<Tasks, kStreams> before_stream{};
  Tasks before_host;
  std::array<std::pair<Clock, Tasks>, 2> events{};

  for (int step = 0; step < 40; ++step) {
    const auto stream = static_cast<StreamIndex>(dice.below(kStreams));
    auto& [event, before_event] = events.at(dice.below(2));
    Tasks& before = before_stream.at(stream) |= before_host;
    const std::int64_t action = dice.below(12);
    if (action < 3) {
      event = checker.end_of(stream);
      before_event = before;
    } else if (action < 6) {
      checker.stream_waits(stream, event);
      before |= before_event;
    } else if (action == 6) {
      checker.host_waits(event);
      before_host |= before_event;
    } else {
      const View view = dice.view();
      const bool write = dice.below(2) == 0;
      bool expected = false;
      for (std::size_t task = 0; task < past.size(); ++task) {
        expected |=
            !before[task] && (write || past[task].write) && (view.bytes & past[task].bytes).any();
      }
      ASSERT_EQ(races(checker, stream, {.bytes = view.footprint, .write = write}), expected)
          << "seed " << seed << ", step " << step;
      before.set(past.size());
      past.push_back({.bytes = view.bytes, .write = write});
    }
  }
}

TEST(Checker, AgreesWithABruteForceModel) {
  for (unsigned seed = 1; seed <= 100'000; ++seed) {
    ASSERT_NO_FATAL_FAILURE(compare_with_model(seed));
  }
}

// Large enough for the map's cache, which the programs above never reach.
TEST(IntervalMap, AgreesWithAnArrayWhenItIsLarge) {
  constexpr Address kSize = 4096;
  Dice dice(1);
  IntervalMap map;
  std::vector<Tick> expected(kSize);
  for (Tick tick = 1; tick <= 50'000; ++tick) {
    const Address begin = dice.below(kSize - 4);
    const Range range{.begin = begin, .end = begin + 1 + dice.below(4)};
    const bool erases = dice.below(5) == 0;
    if (erases) {
      map.erase(range, tick);
    } else {
      map.assign(range, {.tick = tick});
    }
    std::fill(expected.begin() + range.begin, expected.begin() + range.end, erases ? 0 : tick);
    if (tick % 500 == 0) {
      std::vector<Tick> found(kSize);
      map.for_each_in(Footprint({.begin = 0, .end = kSize}), [&](Range run, const Record& record) {
        std::fill(found.begin() + run.begin, found.begin() + run.end, record.tick);
      });
      ASSERT_EQ(found, expected) << "tick " << tick;
    }
  }
  EXPECT_GT(map.size(), 1000U);
}

TEST(Checker, AnAccessSomewhereRacesOnlyWithAnAccessToAll) {
  for (const bool vague_first : {true, false}) {
    for (const Address end : {99, 100}) {
      Checker checker = with_streams(2);
      std::array accesses{bytes(0, 100, true, Coverage::kSome), bytes(0, end, false)};
      races(checker, 0, accesses.at(vague_first ? 0 : 1));
      EXPECT_EQ(races(checker, 1, accesses.at(vague_first ? 1 : 0)), end == 100);
    }
  }
}

TEST(Checker, ForgettingCoversOneBlockUpToOnePoint) {
  Checker checker = with_streams(2);
  races(checker, 0, bytes(0, 200, true));
  const Clock point = checker.end_of(0);
  races(checker, 0, bytes(50, 60, true));
  checker.forget({.begin = 0, .end = 100}, point);
  EXPECT_FALSE(races(checker, 1, bytes(0, 50, true)));
  EXPECT_TRUE(races(checker, 1, bytes(50, 51, true)));
  EXPECT_TRUE(races(checker, 1, bytes(100, 101, true)));
}

TEST(Checker, ItsMemoryDoesNotFollowTheLengthOfTheRun) {
  Checker revisiting = with_streams(1);
  Checker wandering = with_streams(1);
  for (Address step = 0; step < 1'000'000; ++step) {
    races(revisiting, 0, bytes(step % 97, (step % 97) + 1 + (step % 13), true));
    races(wandering, 0, bytes(step, step + 1, true));
    if (step % 100 == 0) {
      wandering.host_waits(wandering.end_of(0));
    }
  }
  EXPECT_LE(revisiting.size(), 110U);
  EXPECT_LE(wandering.size(), 20'000U);
}

}  // namespace
}  // namespace foothill::check
