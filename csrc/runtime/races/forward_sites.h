#pragma once

#include <cstdint>

#include "runtime/base/interpreter.h"

/// The line that made each of autograd's nodes, so that a finding in backward can name it. Each
/// thread remembers its own latest 65,536.
namespace foothill::runtime::forward_sites {

/// For each task. Autograd makes a node just before its op runs, so the first task after a node is
/// taken to be that op's.
void note(Site site);

/// By the node's sequence number.
Site find(std::uint64_t number);

}  // namespace foothill::runtime::forward_sites
