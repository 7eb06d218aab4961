// What driver.h promises, held against both drivers.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <numeric>
#include <thread>
#include <vector>

#include "cann_double/control.h"
#include "chip/chips.h"
#include "driver/cann/cann.h"
#include "driver/emulator/emulator.h"

namespace foothill::driver {
namespace {

class Contract : public testing::TestWithParam<std::string> {
 protected:
  static constexpr std::size_t kCapacity = std::size_t{8} << 20;
  static constexpr std::size_t kSize = 256;
  using Bytes = std::array<unsigned char, kSize>;

  void SetUp() override {
    setenv("FAKE_CARDS", "2", 1);
    setenv("FAKE_MEMORY_MIB", "8", 1);
    Chip chip = chip::find_chip("Ascend910B3");
    chip.memory = kCapacity;
    driver = GetParam() == "cann" ? make_cann() : make_emulator(chip, 2);
    driver->initialize(0);
    stream = driver->create_stream(0);
    memory = driver->allocate(0, kSize);
    pinned = static_cast<Bytes*>(driver->allocate_pinned(kSize));
  }

  void TearDown() override {
    driver->free_pinned(pinned, kSize);
    driver->free(0, memory, kSize);
    driver->finalize();
    EXPECT_STREQ(double_live(), "");
  }

  static Bytes counting_from(unsigned char first) {
    Bytes bytes{};
    std::iota(bytes.begin(), bytes.end(), first);
    return bytes;
  }

  /// Leaves an upload to the stream.
  void start_upload(unsigned char first) {
    *pinned = counting_from(first);
    driver->copy(stream, memory, pinned, kSize, CopyKind::kHostToDevice);
  }

  Bytes download(StreamHandle on, const void* from) {
    Bytes bytes{};
    driver->copy(on, bytes.data(), from, kSize, CopyKind::kDeviceToHost);
    return bytes;
  }

  std::unique_ptr<Driver> driver;
  StreamHandle stream{};
  void* memory = nullptr;
  Bytes* pinned = nullptr;
};

INSTANTIATE_TEST_SUITE_P(Both, Contract, testing::Values("emulator", "cann"),
                         [](const auto& test) { return test.param; });

TEST_P(Contract, CountsAndDescribesItsCards) {
  EXPECT_EQ(driver->hal_device_count(), 2);
  EXPECT_EQ(driver->runtime_device_count().visible, 2);
  const Chip chip = driver->chip();
  EXPECT_EQ(chip.name, "Ascend910B3");
  EXPECT_EQ(chip.soc_version, 223);
  EXPECT_EQ(chip.cube_cores, 20);
  EXPECT_EQ(chip.vector_cores, 40);
  EXPECT_EQ(chip.l2_cache, 192U << 20U);
  EXPECT_EQ(chip.memory, kCapacity);
}

TEST_P(Contract, EachCardHasItsOwnMemoryAndAFullOneGivesNull) {
  void* const all = driver->allocate(1, kCapacity);
  ASSERT_NE(all, nullptr);
  EXPECT_EQ(std::bit_cast<std::uintptr_t>(all) % 64, 0U);
  EXPECT_EQ(driver->allocate(1, kSize), nullptr);
  EXPECT_EQ(driver->memory_info(1).free, 0U);
  EXPECT_EQ(driver->memory_info(0).free, kCapacity - kSize);
  driver->free(1, all, kCapacity);
  EXPECT_EQ(driver->memory_info(1).free, kCapacity);
  EXPECT_EQ(driver->memory_info(1).total, kCapacity);
}

TEST_P(Contract, AFullHostGivesNull) {
  EXPECT_EQ(driver->allocate_pinned(std::size_t{1} << 62U), nullptr);
}

TEST_P(Contract, PageableMemoryIsDoneWithAtOnce) {
  Bytes bytes = counting_from(1);
  driver->copy(stream, memory, bytes.data(), kSize, CopyKind::kHostToDevice);
  bytes.fill(0);
  EXPECT_EQ(download(stream, memory), counting_from(1));
}

TEST_P(Contract, AStreamKeepsItsOrder) {
  void* const second = driver->allocate(0, kSize);
  start_upload(1);
  driver->copy(stream, second, memory, kSize, CopyKind::kDeviceToDevice);
  driver->copy(stream, memory, counting_from(2).data(), kSize, CopyKind::kHostToDevice);
  driver->copy(stream, pinned, memory, kSize, CopyKind::kDeviceToHost);
  driver->synchronize(stream);
  EXPECT_TRUE(driver->query(stream));
  EXPECT_EQ(*pinned, counting_from(2));
  EXPECT_EQ(download(stream, second), counting_from(1));
  driver->free(0, second, kSize);
}

TEST_P(Contract, ACopyMayBeEmptyOrOntoItself) {
  start_upload(1);
  driver->copy(stream, memory, memory, kSize, CopyKind::kDeviceToDevice);
  driver->copy(stream, memory, pinned, 0, CopyKind::kHostToDevice);
  EXPECT_EQ(download(stream, memory), counting_from(1));
}

TEST_P(Contract, AQuerySaysDoneExactlyWhenTheWorkIs) {
  const EventHandle event = driver->create_event(0);
  driver->copy(stream, memory, counting_from(1).data(), kSize, CopyKind::kHostToDevice);
  pinned->fill(0);
  driver->copy(stream, pinned, memory, kSize, CopyKind::kDeviceToHost);
  EXPECT_EQ(driver->query(stream), *pinned == counting_from(1));
  driver->record(event, stream);
  EXPECT_EQ(driver->query(event), *pinned == counting_from(1));
  driver->synchronize(event);
  EXPECT_TRUE(driver->query(event));
  EXPECT_EQ(*pinned, counting_from(1));
  driver->destroy(event);
}

TEST_P(Contract, AStreamWaitsForAnEventThatIsThenDestroyed) {
  const StreamHandle other = driver->create_stream(0);
  const EventHandle event = driver->create_event(0);
  start_upload(1);
  driver->record(event, stream);
  driver->wait(other, event);
  driver->destroy(event);
  EXPECT_EQ(download(other, memory), counting_from(1));
}

TEST_P(Contract, AStreamWaitsForAnotherCardsEvent) {
  const StreamHandle other = driver->create_stream(1);
  const EventHandle event = driver->create_event(0);
  start_upload(1);
  driver->record(event, stream);
  driver->wait(other, event);
  driver->synchronize(other);
  EXPECT_TRUE(driver->query(event));
  driver->destroy(event);
}

TEST_P(Contract, TimingWaitsForBothEvents) {
  const EventHandle start = driver->create_event(0);
  const EventHandle end = driver->create_event(0);
  driver->record(start, stream);
  driver->synchronize(start);
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
  driver->record(end, stream);
  EXPECT_GE(driver->elapsed_milliseconds(start, end), 2);
  driver->destroy(start);
  driver->destroy(end);
}

TEST_P(Contract, FreeingWaitsForTheWorkThatUsesTheMemory) {
  void* const host = driver->allocate_pinned(kSize);
  *static_cast<Bytes*>(host) = counting_from(1);
  void* const card = driver->allocate(0, kSize);
  driver->copy(stream, card, host, kSize, CopyKind::kHostToDevice);
  driver->free_pinned(host, kSize);
  driver->copy(stream, memory, card, kSize, CopyKind::kDeviceToDevice);
  driver->free(0, card, kSize);
  EXPECT_EQ(download(stream, memory), counting_from(1));
}

TEST_P(Contract, AnyThreadMayUseAnyCard) {
  std::atomic<int> wrong = 0;
  const auto work = [&](unsigned char first) {
    for (int turn = 0; turn < 20; ++turn) {
      const int device = (first + turn) % 2;
      const StreamHandle own = driver->create_stream(device);
      const EventHandle event = driver->create_event(device);
      void* const data = driver->allocate(device, kSize);
      driver->set_deterministic_level(turn % 4);
      driver->copy(own, data, counting_from(first).data(), kSize, CopyKind::kHostToDevice);
      driver->record(event, own);
      wrong += download(own, data) == counting_from(first) ? 0 : 1;
      driver->free(device, data, kSize);
      driver->destroy(event);
    }
  };
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (unsigned char first = 0; first < 4; ++first) {
      threads.emplace_back(work, first);
    }
  }
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace foothill::driver
