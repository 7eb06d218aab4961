#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>

#include "distributed/completion.h"

/// HCCL's environment variables, and a group's `hccl_config`.
namespace foothill::distributed {

using HcclConfig = std::map<std::string, std::variant<std::int64_t, std::string>>;

/// The vendor's error for the first value of the wrong type.
std::optional<std::string> mistake_in(const HcclConfig& config);

/// How long a card waits for a peer.
struct HcclTimeouts {
  /// In a group's first call, where the ranks connect.
  Timeout connect = kForever;
  /// In later calls.
  Timeout execute = kForever;

  static HcclTimeouts read(const HcclConfig& config);

  /// When PyTorch's watchdog ends a call, given the group's `timeout`. Warns where the vendor does.
  Timeout for_watchdog(Timeout timeout) const;
};

}  // namespace foothill::distributed
