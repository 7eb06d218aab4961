#pragma once

#include <c10/core/Device.h>

#include <cstddef>
#include <string>
#include <vector>

#include "check/record.h"

/// Who holds a card's memory, for the text of an out-of-memory error.
namespace foothill::runtime {

struct LiveBlock {
  const void* data;
  std::size_t size;
  /// The line that allocated it. Unknown under `--races off`, outside a dry run.
  check::Site site;
};

std::vector<LiveBlock> live_blocks(c10::DeviceIndex device);

/// What `describe` returns is added to each out-of-memory error. It is not called under the lock.
void describe_holders_with(std::string (*describe)(c10::DeviceIndex device));

}  // namespace foothill::runtime
