#pragma once

#include <ATen/core/ivalue.h>

#include "rules/op_info.h"
#include "runtime/streams/task.h"

namespace foothill::execute {

/// Adds an op's accesses to the tensors that it indexes: the elements that its indices select. The
/// arguments are the aliases that the CPU's kernel gets. While the indices are not known, as in a
/// capture, the op counts as touching each such tensor somewhere.
void add_indexed_accesses(runtime::Accesses& accesses, const rules::OpInfo& op,
                          c10::ArrayRef<c10::IValue> arguments, bool indices_are_known);

}  // namespace foothill::execute
