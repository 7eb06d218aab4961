#pragma once

#include "execute/dry/shapes.h"

namespace foothill::execute::dry {

/// For a call whose results are stand-ins, or follow from some. Where the op chooses among values,
/// as `topk` does, all ones or all zeros would send every token to the first expert. This replaces
/// such results with choices that are spread evenly.
void make_up_choices(const rules::OpInfo& op, Values arguments, Values results, bool was_computed);

}  // namespace foothill::execute::dry
