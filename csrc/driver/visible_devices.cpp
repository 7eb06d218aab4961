#include "driver/visible_devices.h"

#include <charconv>
#include <cstdlib>
#include <limits>
#include <numeric>

namespace foothill::driver {
namespace {

/// Appends the ids that `text` makes visible, and returns why it stopped early, if it did.
std::string scan(std::string_view text, int cards, std::vector<int>& ids) {
  while (!text.empty()) {
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
    if (digits.empty()) {
      return text.front() == ',' ? "an empty field ends the list"
                                 : "a character that is neither a digit nor a comma ends the list";
    }
    int id = std::numeric_limits<int>::max();  // Stays so if the number overflows.
    std::from_chars(digits.data(), digits.data() + digits.size(), id);
    if (!ids.empty() && id <= ids.back()) {
      ids.clear();
      return "the ids must be strictly ascending";
    }
    if (id >= cards) {
      return "id " + std::string(digits) + " ends the list, since this machine has " +
             std::to_string(cards) + (cards == 1 ? " card" : " cards");
    }
    ids.push_back(id);
    text.remove_prefix(digits.size());
    if (text.starts_with(',')) {
      text.remove_prefix(1);
    }
  }
  return {};
}

/// Control characters and bytes beyond ASCII are often the cause, and may not be valid UTF-8.
std::string escaped(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string result;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte >= ' ' && byte <= '~') {
      result += character;
    } else {
      result += {'\\', 'x', kHex[byte / 16], kHex[byte % 16]};
    }
  }
  return result;
}

}  // namespace

std::optional<std::string> visible_devices_setting() {
  const char* value = std::getenv("ASCEND_RT_VISIBLE_DEVICES");
  return value == nullptr ? std::nullopt : std::optional<std::string>(value);
}

VisibleDevices visible_devices(std::optional<std::string_view> setting, int cards) {
  VisibleDevices visible;
  if (!setting) {
    visible.ids.resize(cards);
    std::iota(visible.ids.begin(), visible.ids.end(), 0);
    return visible;
  }
  const std::string cause = scan(*setting, cards, visible.ids);
  // "-1" is the customary way to hide every card.
  if (!cause.empty() && *setting != "-1" && cards > 0) {
    const std::size_t count = visible.ids.size();
    visible.mistake = "ASCEND_RT_VISIBLE_DEVICES=\"" + escaped(*setting) + "\" leaves " +
                      std::to_string(count) + (count == 1 ? " card" : " cards") +
                      " visible: " + cause + ".";
  }
  return visible;
}

}  // namespace foothill::driver
