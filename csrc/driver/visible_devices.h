#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace foothill::driver {

/// The runtime numbers cards from 0 to 63.
inline constexpr int kMaxDevices = 64;

struct VisibleDevices {
  /// Physical ids, in the order in which the process numbers them.
  std::vector<int> ids;
  /// Why the value hides cards that it seems to ask for. Empty if it means what it says.
  std::string mistake;
};

/// The value of ASCEND_RT_VISIBLE_DEVICES, or nothing if it is unset.
std::optional<std::string> visible_devices_setting();

/// Applies such a value to a machine with `cards` cards, by the vendor's rules.
VisibleDevices visible_devices(std::optional<std::string_view> setting, int cards);

}  // namespace foothill::driver
