#pragma once

#include <cstddef>

namespace foothill::runtime {

/// From this level, a row of a matrix product has the same bits wherever it sits.
inline constexpr int kPositionInvariant = 2;
/// From this one, whatever the batch size.
inline constexpr int kBatchInvariant = 3;

/// Sets the process's level, and tells the driver. It does not touch PyTorch's flag.
void set_deterministic_level(int level);

/// The level of an op that the calling thread starts now: that of its innermost scope; in backward,
/// that of the scope around the forward op; otherwise the process's.
///
/// As with the vendor, reading the process's level first makes it agree with PyTorch's
/// `deterministicAlgorithms` flag, for good: 0 becomes 1 with the flag on, and all is 0 without.
int deterministic_level();

/// Scopes belong to a thread, and nest. These return and take the depth of nesting before.
std::size_t enter_deterministic_scope(int level);
void leave_deterministic_scopes(std::size_t depth);
std::size_t deterministic_scope_depth();

}  // namespace foothill::runtime
