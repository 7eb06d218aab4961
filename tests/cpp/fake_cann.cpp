// libascend_hal.so with FAKE_HAL defined, libascendcl.so without. The environment steers both:
//   FAKE_CARDS           the count that both give
//   FAKE_HAL_CARDS       the HAL's count, if it differs
//   FAKE_HAL_STATUS      what drvGetDevNum returns
//   FAKE_RUNTIME_STATUS  what aclrtGetDeviceCount returns
//   FAKE_CALLS           a file that gains a line for each call

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <string>

namespace {

int setting(const char* name, int otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : std::stoi(value);
}

void count_call(const char* function) {
  if (const char* path = std::getenv("FAKE_CALLS")) {
    std::ofstream(path, std::ios::app) << function << '\n';
  }
}

}  // namespace

#ifdef FAKE_HAL
extern "C" [[gnu::visibility("default")]] int drvGetDevNum(std::uint32_t* count) {
  count_call("hal");
  *count = setting("FAKE_HAL_CARDS", setting("FAKE_CARDS", 0));
  return setting("FAKE_HAL_STATUS", 0);
}
#else
extern "C" [[gnu::visibility("default")]] int aclrtGetDeviceCount(std::uint32_t* count) {
  count_call("runtime");
  *count = setting("FAKE_CARDS", 0);
  return setting("FAKE_RUNTIME_STATUS", 0);
}
#endif
