#pragma once

#include <gtest/gtest.h>

#include <cstddef>

namespace foothill::tests {

inline constexpr std::size_t kCardMemory = std::size_t{64} << 20;

/// The last deterministic level that the driver was given.
inline int level_of_driver = 0;

/// Runs the runtime over a driver that is as unlike the emulator as the seam allows: two cards
/// whose pointers fault when the host touches them, and streams that run only when waited for.
class OnGuardedDriver : public testing::Test {
 protected:
  void SetUp() override;
};

}  // namespace foothill::tests
