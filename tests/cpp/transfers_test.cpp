#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <string>

#include "check/downloads.h"
#include "check/range_index.h"
#include "check/uploads.h"

namespace foothill::check {
namespace {

/// Too small for a page of its own, so nothing here is guarded.
class Pinned : public testing::Test {
 protected:
  Range bytes(std::size_t offset, std::size_t size) { return Range::of(&host[offset], size); }

  Transfer next(std::size_t offset, std::size_t size) {
    return {.bytes = bytes(offset, size), .stream = 0, .record = {.tick = ++now}};
  }

  void download(std::size_t offset, const std::string& text) {
    const Transfer transfer = next(offset, text.size());
    downloads.remove(transfer.bytes);
    uploads.before_download(transfer.bytes);
    std::ranges::copy(text, &host[offset]);
    uploads.after_download(transfer.bytes);
    downloads.add({.transfer = transfer, .poison = Poison{.byte = '?'}, .on_access = {}});
  }

  /// Returns how many uploads had their source changed.
  std::size_t wait_for(Tick tick) {
    Clock done;
    done.set(0, tick);
    downloads.complete(done);
    uploads.complete(done);
    return uploads.take_changed().size();
  }

  std::string device_view() {
    const auto view = downloads.device_view(bytes(0, host.size()));
    return view ? std::string(reinterpret_cast<const char*>(view->data()), view->size()) : host;
  }

  std::string host = "........";
  Downloads downloads;
  Uploads uploads{downloads};
  Tick now = 0;
};

TEST_F(Pinned, OverlappingDownloadsArriveOneByOne) {
  download(0, "aaaaaaa");
  download(2, "bbbb");
  EXPECT_EQ(host, "???????.");
  EXPECT_EQ(device_view(), "aabbbba.");
  wait_for(1);
  EXPECT_EQ(host, "aa????a.");
  wait_for(2);
  EXPECT_EQ(host, "aabbbba.");
  EXPECT_TRUE(downloads.empty());
  EXPECT_TRUE(downloads.take_overwritten().empty());
}

TEST_F(Pinned, AnAccessTouchesADownloadOnlyIfItCertainlySharesAByte) {
  download(2, "aa");
  const Footprint around(bytes(0, 2), {{.stride = 4, .count = 2}});
  EXPECT_TRUE(downloads.touch(around, Coverage::kAll).empty());
  EXPECT_TRUE(downloads.touch(Footprint(bytes(1, 3)), Coverage::kSome).empty());
  EXPECT_EQ(host, "..??....");
  EXPECT_EQ(downloads.touch(Footprint(bytes(2, 2)), Coverage::kSome).size(), 1U);
  EXPECT_EQ(host, "..aa....");
  EXPECT_EQ(downloads.touch(Footprint(bytes(3, 4)), Coverage::kAll).at(0).bytes, bytes(3, 1));
}

TEST_F(Pinned, AnUndeclaredWriteIsFoundWhenTheDownloadEnds) {
  download(0, "aaaa");
  host[2] = host[4] = 'x';
  wait_for(now);
  EXPECT_EQ(downloads.take_overwritten().at(0).bytes, bytes(2, 1));
}

TEST_F(Pinned, OnlyAChangeByTheHostToTheSourceItselfCounts) {
  uploads.add(next(0, 4));
  download(2, "bbbb");
  host[7] = 'x';
  EXPECT_EQ(wait_for(2), 0U);

  uploads.add(next(0, 4));
  host[0] = 'x';
  EXPECT_EQ(wait_for(2), 0U);
  EXPECT_EQ(wait_for(3), 1U);
}

TEST_F(Pinned, RefillingABufferBetweenTwoUploadsIsRemembered) {
  for (const char batch : {'a', 'b', 'c'}) {
    host[0] = batch;
    uploads.add(next(0, 8));
  }
  EXPECT_EQ(wait_for(now), 1U);
}

TEST(RangeIndex, FindsWhatAScanFinds) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same test on every run.
  const auto some_range = [&] {
    const auto begin = static_cast<Address>(random() % 2000);
    return Range{.begin = begin,
                 .end = begin + 1 + static_cast<Address>(random() % (1U << (random() % 11)))};
  };
  RangeIndex<int> index;
  std::vector<std::pair<Range, int>> all;
  for (int key = 0; key < 400; ++key) {
    index.insert(all.emplace_back(some_range(), key).first, key);
    if (key % 3 == 0) {
      index.erase(all.front().first, all.front().second);
      all.erase(all.begin());
    }
    const Range wanted = some_range();
    auto expected = all;
    std::erase_if(expected, [&](const auto& entry) { return !entry.first.overlaps(wanted); });
    EXPECT_TRUE(std::ranges::is_permutation(index.overlapping(wanted), expected));
  }
}

}  // namespace
}  // namespace foothill::check
