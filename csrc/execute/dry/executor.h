#pragma once

#include "execute/shapes_only.h"

namespace foothill::execute::dry {

/// The executor of a dry run. It computes small calls in place, and only allocates the results of
/// large ones. See Note [The dry run].
const Executor& executor();

/// Runs a node of a graph, or of a blocked stream, in the same way. `compute` does its work.
void replay(const OpNode& node, c10::function_ref<void()> compute);

}  // namespace foothill::execute::dry
