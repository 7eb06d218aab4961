// libascend_hal.so, which needs nothing of the runtime.

#include <cstdint>

#include "environment.h"

extern "C" int drvGetDevNum(std::uint32_t* count) {
  using cann_double::setting;
  cann_double::log_call(__func__);
  *count = setting("FAKE_HAL_CARDS", setting("FAKE_CARDS", 0));
  return setting("FAKE_HAL_STATUS", 0);
}
