#include "driver/emulator/emulator.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include "chip/chips.h"

namespace foothill::driver {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20;

std::unique_ptr<Driver> machine(std::size_t memory) {
  Chip chip = chip::emulated_chips().front();
  chip.memory = memory;
  return make_emulator(chip, 2);
}

std::size_t resident_bytes(void* data, std::size_t bytes) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  std::vector<unsigned char> pages(bytes / page);
  mincore(data, bytes, pages.data());
  return page * std::ranges::count_if(pages, [](unsigned char flags) { return (flags & 1U) != 0; });
}

TEST(Emulator, MemoryCostsTheHostOnlyWhileItHoldsSomething) {
  constexpr std::size_t kSize = 4096 * kMiB;
  const auto driver = machine(kSize);
  auto* data = static_cast<char*>(driver->allocate(0, kSize));
  ASSERT_NE(data, nullptr);
  EXPECT_EQ(resident_bytes(data, kSize), 0U);
  std::fill_n(data, 4 * kMiB, 1);
  EXPECT_GE(resident_bytes(data, kSize), 4 * kMiB);
  driver->discard(data, kSize);
  EXPECT_EQ(resident_bytes(data, kSize), 0U);
  driver->free(0, data, kSize);
}

TEST(Emulator, ThreadsNeverGetMoreThanTheCardHas) {
  const auto driver = machine(6 * kMiB);
  std::atomic<int> held = 0;
  std::atomic<int> overdrafts = 0;
  const auto churn = [&] {
    for (int turn = 0; turn < 500; ++turn) {
      if (void* data = driver->allocate(0, 2 * kMiB)) {
        overdrafts += ++held > 3 ? 1 : 0;
        --held;
        driver->free(0, data, 2 * kMiB);
      }
    }
  };
  {
    std::vector<std::jthread> threads(8);
    std::ranges::generate(threads, [&] { return std::jthread(churn); });
  }
  EXPECT_EQ(overdrafts, 0);
  EXPECT_EQ(driver->memory_info(0).free, 6 * kMiB);
}

}  // namespace
}  // namespace foothill::driver
