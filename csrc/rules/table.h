#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "rules/record.h"

namespace c10 {
class OperatorHandle;
}

namespace foothill::rules {

/// The records of aten's ops. An overload is in at most one.
std::span<const OpRecord> records();

/// The record of an overload such as "add.Tensor". An overload without one gets an empty record.
const OpRecord& record_of(std::string_view overload);

/// Nothing if this PyTorch lacks the overload.
std::optional<c10::OperatorHandle> find_aten_op(std::string_view overload);

}  // namespace foothill::rules
