#pragma once

#include <c10/core/Device.h>

#include <cstdint>

namespace foothill::runtime {

/// A claim on what a card has a fixed number of, for its lifetime. Streams that a program makes
/// come from a small pool, and its ordinary events hold nothing, so only graphs and external events
/// can use these up.
class ResourceClaim {
 public:
  enum class Kind : std::uint8_t { kStream, kEvent };

  /// Refuses as `--limits` says if the card has too few left. `op` must live for ever.
  ResourceClaim(const char* op, Kind kind, c10::DeviceIndex device, int count = 1);
  ResourceClaim(const ResourceClaim&) = delete;
  ResourceClaim& operator=(const ResourceClaim&) = delete;
  ~ResourceClaim();

 private:
  Kind kind_;
  c10::DeviceIndex device_;
  int count_;
};

}  // namespace foothill::runtime
