#pragma once

#include <ATen/core/ivalue.h>

#include "ops/host/plan.h"
#include "runtime/streams/submit.h"

namespace foothill::ops {

/// Adds the accesses of an indexing op to its first argument: the elements that its indices pick.
/// The arguments are the aliases that the CPU's kernel gets.
void add_indexed_accesses(runtime::Accesses& accesses, const Plan::Argument& first,
                          c10::ArrayRef<c10::IValue> arguments);

}  // namespace foothill::ops
