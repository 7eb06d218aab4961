#include "driver/visible_devices.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace foothill::driver {
namespace {

TEST(VisibleDevices, NamesThePhysicalCards) {
  EXPECT_EQ(visible_devices(std::nullopt, 3).ids, (std::vector{0, 1, 2}));
  EXPECT_EQ(visible_devices("2,5,7", 8).ids, (std::vector{2, 5, 7}));
  EXPECT_EQ(visible_devices("01,02", 8).ids, (std::vector{1, 2}));
  EXPECT_EQ(visible_devices("0,1,3,4", 4).ids, (std::vector{0, 1, 3}));
}

TEST(VisibleDevices, AnIdTooLargeForAnIntegerIsJustBeyondTheCards) {
  const VisibleDevices visible = visible_devices("1," + std::string(40, '9'), 8);
  EXPECT_EQ(visible.ids, (std::vector{1}));
  EXPECT_NE(visible.mistake.find("this machine has 8 cards"), std::string::npos);
}

TEST(VisibleDevices, ShowsInvisibleCharactersInItsComplaint) {
  EXPECT_NE(visible_devices("0\r", 8).mistake.find(R"("0\x0d")"), std::string::npos);
}

}  // namespace
}  // namespace foothill::driver
