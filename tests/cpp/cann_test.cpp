// What only the cann driver has: kernels, and calls that fail.

#include "driver/cann/cann.h"

#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "cann_double/control.h"

extern "C" int aclInit(const char* configPath);
extern "C" int aclFinalize();

namespace foothill::driver {
namespace {

constexpr int kInternalError = 500000;
constexpr std::size_t kBlock = 1024;

/// Runs each step, and once more if it throws.
struct Retrying {
  void operator()(const std::function<void()>& step) {
    try {
      step();
    } catch (const DriverError& error) {
      errors.emplace_back(error.what());
      step();
    }
  }

  std::vector<std::string> errors;
};

/// Uses every method of the driver, to compute 2 * (1 + 2 + 3 + 4).
float use_everything(Retrying& step) {
  const auto driver = make_cann();
  StreamHandle stream{};
  EventHandle event{};
  void* card = nullptr;
  void* workspace = nullptr;
  float* pinned = nullptr;
  step([&] { driver->runtime_device_count(); });
  step([&] { driver->initialize(0); });
  step([&] { driver->chip(); });
  step([&] { driver->uuid(1); });
  step([&] { driver->can_access_peer(0, 1); });
  step([&] { driver->set_deterministic_level(1); });
  step([&] { stream = driver->create_stream(1); });
  step([&] { event = driver->create_event(1); });
  step([&] { card = driver->allocate(1, kBlock); });
  step([&] { workspace = driver->allocate(1, kBlock); });
  step([&] { pinned = static_cast<float*>(driver->allocate_pinned(kBlock)); });

  const std::array<float, 4> numbers = {1, 2, 3, 4};
  const std::array<std::int64_t, 1> four = {4};
  const std::array<std::int64_t, 1> one = {1};
  const std::array<std::int64_t, 1> axis = {0};
  const TensorView input{card, 16, 0, four, one};
  const TensorView doubled{card, 16, 4, four, one};
  const TensorView sum{card, 16, 0, {}, {}};
  const auto launch = [&](const char* kernel, const std::vector<KernelArgument>& arguments) {
    const auto given = [&](std::size_t /*bytes*/) { return workspace; };
    step([&] { driver->launch(stream, {kernel, arguments, 2, given}); });
  };
  step([&] { driver->copy(stream, card, &numbers, sizeof numbers, CopyKind::kHostToDevice); });
  launch("aclnnMuls", {input, Number(2.0), doubled});
  launch("aclnnReduceSum",
         {doubled, std::span<const std::int64_t>(axis), false, DataType::kFloat32, sum});
  step([&] { driver->copy(stream, pinned, card, sizeof(float), CopyKind::kDeviceToHost); });

  step([&] { driver->record(event, stream); });
  step([&] { driver->wait(stream, event); });
  step([&] { driver->query(event); });
  step([&] { driver->query(stream); });
  step([&] { driver->elapsed_milliseconds(event, event); });
  const float result = *pinned;
  driver->destroy(event);
  driver->free(1, card, kBlock);
  driver->free(1, workspace, kBlock);
  driver->free_pinned(pinned, kBlock);
  step([&] { driver->synchronize(stream); });
  step([&] { driver->finalize(); });
  return result;
}

class CannDriver : public testing::Test {
 protected:
  void SetUp() override { setenv("FAKE_CARDS", "2", 1); }
  void TearDown() override { EXPECT_STREQ(double_live(), ""); }
};

TEST_F(CannDriver, EachCallFailsInTurnAndIsReportedAndLeavesNothingBehind) {
  std::set<std::string> functions;
  for (int skipped = 0;; ++skipped) {
    double_fail(nullptr, skipped, kInternalError);
    Retrying step;
    ASSERT_EQ(use_everything(step), 20);
    const std::string failed = double_failed();
    ASSERT_STREQ(double_live(), "") << "after " << failed;
    if (failed.empty()) {
      break;
    }
    functions.insert(failed);
    const bool gives_pointer = failed.starts_with("aclCreate") || failed == "aclrtGetSocName";
    ASSERT_EQ(step.errors,
              std::vector{"NPU function error: call " + failed + " failed, " +
                          (gives_pointer ? "it returned null" : "error code is 500000") +
                          "\nE99999: the double failed this call on demand."});
  }
  double_fail(nullptr, 0, 0);
  // The runtime's 36 functions that can fail, six for descriptors, and two for each kernel.
  EXPECT_EQ(functions.size(), 36U + 6 + 4);
}

TEST_F(CannDriver, AKernelWithoutRoomForItsWorkspaceLeavesNothingBehind) {
  const auto driver = make_cann();
  driver->initialize(0);
  const StreamHandle stream = driver->create_stream(0);
  const TensorView number{driver->allocate(0, kBlock), 1, 0, {}, {}};
  const std::vector<KernelArgument> arguments = {number, number, number};
  const auto no_room = [](std::size_t /*bytes*/) -> void* { throw std::bad_alloc(); };
  EXPECT_THROW(driver->launch(stream, {"aclnnMul", arguments, 0, no_room}), std::bad_alloc);
  EXPECT_STREQ(double_live(), "context=1 init=1 memory=1 stream=1");
  EXPECT_THROW(driver->launch(stream, {"aclnnAdd", arguments, 0, no_room}), DriverError);
}

TEST_F(CannDriver, StartsOnlyTheCardsThatAreNamed) {
  const auto driver = make_cann();
  driver->initialize(1);
  driver->chip();
  driver->free_pinned(driver->allocate_pinned(kBlock), kBlock);
  driver->free(1, driver->allocate(1, kBlock), kBlock);
  EXPECT_STREQ(double_live(), "context=1 init=1");
}

TEST_F(CannDriver, LeavesFinalizingToWhoeverInitialized) {
  ASSERT_EQ(aclInit(nullptr), 0);
  make_cann()->initialize(0);
  EXPECT_EQ(aclFinalize(), 0);
}

TEST_F(CannDriver, CallsNothingOnceItIsFinalized) {
  const auto driver = make_cann();
  driver->initialize(0);
  const EventHandle event = driver->create_event(0);
  void* const data = driver->allocate(0, kBlock);
  driver->finalize();
  double_calls();
  driver->destroy(event);
  driver->free(0, data, kBlock);
  EXPECT_THROW(driver->allocate(0, kBlock), DriverError);
  EXPECT_STREQ(double_calls(), "");
}

}  // namespace
}  // namespace foothill::driver
