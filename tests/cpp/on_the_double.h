#pragma once

#include <gtest/gtest.h>

#include <cstddef>

namespace foothill::tests {

inline constexpr std::size_t kCardMemory = std::size_t{64} << 20;

/// Runs the runtime over the cann driver and the double: two cards whose pointers fault when the
/// host touches them, and streams that run only when waited for.
class OnTheDouble : public testing::Test {
 protected:
  void SetUp() override;
};

}  // namespace foothill::tests
