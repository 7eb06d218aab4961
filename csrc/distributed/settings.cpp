// Sources: Ascend/pytorch, torch_npu/csrc/distributed/ProcessGroupHCCL.cpp; hicann/hccl,
// docs/zh/user_guide/hccl_env.

#include "distributed/settings.h"

#include <c10/util/StringUtil.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include "runtime/base/interpreter.h"
#include "runtime/findings/limits.h"

namespace foothill::distributed {
namespace {

constexpr std::array kIntegerKeys = {
    "hccl_buffer_size",       "qos_traffic_class",  "qos_service_level", "hccl_sdma_qos",
    "hccl_op_expansion_mode", "hccl_world_rank_id", "hccl_job_id",       "hccl_exec_timeout"};
constexpr std::array kStringKeys = {"group_name", "hccl_algo", "hccl_retry_enable",
                                    "hccl_retry_params", "hccl_buffer_name"};

/// Whole seconds. What is no such number gives the default.
std::int32_t seconds_in(const char* variable, std::int32_t otherwise) {
  const char* const set = std::getenv(variable);
  const std::string_view text = set == nullptr ? "" : set;
  std::int32_t value = -1;
  std::from_chars(text.begin(), text.end(), value);
  return value < 0 ? otherwise : value;
}

}  // namespace

std::optional<std::string> mistake_in(const HcclConfig& config) {
  for (const auto& [key, value] : config) {
    const bool is_string = std::holds_alternative<std::string>(value);
    if (is_string ? std::ranges::count(kIntegerKeys, key) != 0
                  : std::ranges::count(kStringKeys, key) != 0) {
      return c10::str("Value type of ", key, " should be ", is_string ? "int." : "string.");
    }
  }
  return std::nullopt;
}

HcclTimeouts HcclTimeouts::read(const HcclConfig& config) {
  using std::chrono::seconds;
  std::int64_t execute = seconds_in("HCCL_EXEC_TIMEOUT", 1836);
  if (const auto own = config.find("hccl_exec_timeout"); own != config.end()) {
    const auto* const value = std::get_if<std::int64_t>(&own->second);
    execute = value == nullptr ? execute : std::min<std::int64_t>(*value, INT32_MAX);
  }
  // HCCL takes 20 s more to tell the ranks why it failed.
  return {.connect = seconds(seconds_in("HCCL_CONNECT_TIMEOUT", 120)) + seconds(20),
          .execute = execute <= 0 ? kForever : std::min<Timeout>(seconds(execute), kForever)};
}

Timeout HcclTimeouts::for_watchdog(Timeout timeout) const {
  constexpr Timeout kDefault = std::chrono::minutes(30);
  if (timeout == kDefault) {
    return execute + kDefault;
  }
  if (timeout <= execute && execute != kForever && runtime::limits::enforced()) {
    runtime::interpreter().warn_of_limit(c10::str(
        "The watchdog timeout ", timeout.count(),
        "ms(which is set by init_process_group) is less than or equal to HCCL execution timeout ",
        execute.count(), "ms! The plog may not be recorded."));
  }
  return timeout;
}

}  // namespace foothill::distributed
