#include "runtime/findings/error_codes.h"

#include <c10/util/StringUtil.h>
#include <c10/util/env.h>
#include <unistd.h>

#include <ctime>
#include <iomanip>

#include "runtime/base/context.h"

namespace foothill::runtime {

std::string closing_line(ErrorCode code) {
  if (code.empty() || c10::utils::get_env("TORCH_NPU_COMPACT_ERROR_OUTPUT") == "1") {
    return {};
  }
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  ::localtime_r(&now, &local);
  return c10::str("\n[ERROR] ", std::put_time(&local, "%Y-%m-%d-%H:%M:%S"), " (PID:", ::getpid(),
                  ", Device:", static_cast<int>(current_device()),
                  ", RankID:", c10::utils::get_env("RANK").value_or("-1"), ") ", code);
}

}  // namespace foothill::runtime
