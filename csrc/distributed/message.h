#pragma once

#include <c10/util/Exception.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace foothill::distributed {

/// Builds a message of numbers and texts. Its version is part of the rendezvous.
class Writer {
 public:
  Writer& number(std::int64_t value) {
    const auto bytes = std::bit_cast<std::array<char, sizeof value>>(value);
    bytes_.append(bytes.data(), bytes.size());
    return *this;
  }

  Writer& text(std::string_view value) {
    number(static_cast<std::int64_t>(value.size())).bytes_ += value;
    return *this;
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  std::int64_t number() {
    std::int64_t value = 0;
    std::ranges::copy(take(sizeof value), reinterpret_cast<char*>(&value));
    return value;
  }

  std::string text() { return std::string(take(number())); }

 private:
  std::string_view take(std::size_t count) {
    TORCH_CHECK(count <= rest_.size(), "foothill: a message from another rank ends too early");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view rest_;
};

}  // namespace foothill::distributed
