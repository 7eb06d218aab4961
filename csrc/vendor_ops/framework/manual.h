#pragma once

#include "runtime/findings/hazards.h"
#include "vendor_ops/framework/arguments.h"

namespace foothill::vendor_ops {

/// For a bound that the op's manual states and its public code does not check. A card may take the
/// call, so breaking it is a hazard and no refusal.
inline void manual_says(const Arguments& args, bool holds, std::string_view bound) {
  if (!holds) {
    runtime::hazards::warn(args.op(), c10::str("The vendor's manual says that ", bound, '.'),
                           runtime::interpreter().current_site());
  }
}

}  // namespace foothill::vendor_ops
