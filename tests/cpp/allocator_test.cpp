#include "runtime/memory/allocator.h"

#include <gtest/gtest.h>

#include <csignal>

#include "on_the_double.h"
#include "runtime/base/context.h"
#include "runtime/memory/pinned.h"
#include "runtime/memory/settings.h"
#include "runtime/streams/stream.h"

namespace foothill::runtime {
namespace {

using Allocator = tests::OnTheDouble;

/// Leaves the stream with work that it has not run.
void keep_busy(c10::Stream stream, const c10::DataPtr& data) {
  auto* const bytes = static_cast<char*>(data.get());
  driver().copy(handle(stream), bytes, bytes + 1, 1, driver::CopyKind::kDeviceToDevice);
}

TEST_F(Allocator, ItsPointersFaultOnTheHost) {
  const c10::DataPtr data = allocate(16, default_stream(0));
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(*static_cast<volatile char*>(data.get()) = 1, testing::KilledBySignal(SIGSEGV), "");
}

TEST_F(Allocator, ReusesAFreedBlockOnItsOwnStreamOnly) {
  void* const first = allocate(1000, default_stream(0)).get();
  EXPECT_NE(allocate(1000, stream_from_pool(0, false)).get(), first);
  EXPECT_NE(allocate(1000, default_stream(1)).get(), first);
  EXPECT_EQ(allocate(1000, default_stream(0)).get(), first);
}

TEST_F(Allocator, HoldsARecordedBlockUntilTheOtherStreamIsDone) {
  const c10::Stream side = stream_from_pool(0, false);
  c10::DataPtr data = allocate(1000, default_stream(0));
  void* const address = data.get();
  keep_busy(side, data);
  allocator().recordStream(data, side);
  data.clear();
  EXPECT_NE(allocate(1000, default_stream(0)).get(), address);
  synchronize(side);
  EXPECT_EQ(allocate(1000, default_stream(0)).get(), address);
}

TEST_F(Allocator, WaitsForHeldBlocksAndEmptiesTheCacheBeforeGivingUp) {
  const c10::Stream side = stream_from_pool(0, false);
  c10::DataPtr data = allocate(40 * kMiB, default_stream(0));
  keep_busy(side, data);
  allocator().recordStream(data, side);
  data.clear();
  const auto retries = allocator().getDeviceStats(0).num_alloc_retries;
  EXPECT_NE(allocate(50 * kMiB, default_stream(0)).get(), nullptr);
  EXPECT_EQ(allocator().getDeviceStats(0).num_alloc_retries, retries + 1);
}

TEST_F(Allocator, GoesOnAfterRunningOutOfMemory) {
  c10::DataPtr held = allocate(40 * kMiB, default_stream(0));
  EXPECT_THROW(allocate(40 * kMiB, default_stream(0)), c10::OutOfMemoryError);
  EXPECT_NE(allocate(40 * kMiB, default_stream(1)).get(), nullptr);
  held.clear();
  EXPECT_NE(allocate(40 * kMiB, default_stream(0)).get(), nullptr);
}

TEST_F(Allocator, EmptyingTheCacheGivesTheDriverEverythingBack) {
  allocate(100, default_stream(0));
  allocate(5 * kMiB, default_stream(0));
  EXPECT_EQ(allocator().getMemoryInfo(0).first, tests::kCardMemory - (22 * kMiB));
  allocator().emptyCache();
  EXPECT_EQ(allocator().getMemoryInfo(0).first, tests::kCardMemory);
}

TEST_F(Allocator, KnowsTheDeviceOfAnInnerPointer) {
  const c10::DataPtr data = allocate(1000, default_stream(1));
  EXPECT_EQ(device_of(static_cast<char*>(data.get()) + 999), 1);
  EXPECT_THROW(device_of(&data), c10::Error);
}

TEST_F(Allocator, RawPointersGoBackWhereTheyCameFrom) {
  void* raw = allocator().raw_allocate(1000);
  allocator().raw_deallocate(raw);
  EXPECT_EQ(allocate(1000, default_stream(0)).get(), raw);
}

TEST_F(Allocator, HoldsAPinnedBlockUntilItsCopyIsDone) {
  const c10::Stream stream = default_stream(0);
  const c10::DataPtr device = allocate(1000, stream);
  c10::DataPtr host = pinned_allocator().allocate(1000);
  void* const address = host.get();
  keep_busy(stream, device);
  ASSERT_TRUE(pinned_allocator().record_event(address, address, stream));
  host.clear();
  const c10::DataPtr meanwhile = pinned_allocator().allocate(1000);
  EXPECT_NE(meanwhile.get(), address);
  synchronize(stream);
  EXPECT_EQ(pinned_allocator().allocate(1000).get(), address);
}

}  // namespace
}  // namespace foothill::runtime
