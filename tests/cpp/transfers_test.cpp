#include "check/transfers.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <string>

namespace foothill::check {
namespace {

class Pinned : public testing::Test {
 protected:
  Transfer next(std::size_t offset, std::size_t size) {
    return {.bytes = Range::of(&host[offset], size), .stream = 0, .record = {.tick = ++now}};
  }

  void download(std::size_t offset, const std::string& text) {
    const Transfer transfer = next(offset, text.size());
    transfers.before_download(transfer.bytes);
    std::ranges::copy(text, &host[offset]);
    transfers.after_download(transfer, Poison{.byte = '?'});
  }

  /// Returns how many uploads had their source changed.
  std::size_t wait_for(Tick tick) {
    Clock done;
    done.set(0, tick);
    return transfers.settle(done).size();
  }

  std::string device_view() const {
    const auto view = transfers.device_view(Range::of(host.data(), host.size()));
    return view ? std::string(reinterpret_cast<const char*>(view->data()), view->size()) : host;
  }

  std::string host = "........";
  Transfers transfers;
  Tick now = 0;
};

TEST_F(Pinned, OverlappingDownloadsArriveOneByOne) {
  download(0, "aaaa");
  download(2, "bbbb");
  EXPECT_EQ(host, "??????..");
  EXPECT_EQ(device_view(), "aabbbb..");
  wait_for(1);
  EXPECT_EQ(host, "aa????..");
  wait_for(2);
  EXPECT_EQ(host, "aabbbb..");
  EXPECT_TRUE(transfers.empty());
}

TEST_F(Pinned, OnlyAChangeByTheHostToTheSourceItselfCounts) {
  transfers.after_upload(next(0, 4));
  download(2, "bbbb");
  host[7] = 'x';
  EXPECT_EQ(wait_for(2), 0U);

  transfers.after_upload(next(0, 4));
  host[0] = 'x';
  EXPECT_EQ(wait_for(2), 0U);
  EXPECT_EQ(wait_for(3), 1U);
}

TEST_F(Pinned, RefillingABufferBetweenTwoUploadsIsRemembered) {
  for (const char batch : {'a', 'b', 'c'}) {
    host[0] = batch;
    transfers.after_upload(next(0, 8));
  }
  EXPECT_EQ(wait_for(now), 1U);
}

}  // namespace
}  // namespace foothill::check
