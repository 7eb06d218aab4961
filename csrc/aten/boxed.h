#pragma once

#include <torch/library.h>

namespace foothill::aten {

/// A device kernel, for one op, that runs the CPU's kernel through `execute::run`.
c10::BoxedKernel boxed_kernel();

/// The same for whichever op calls it: a backend fallback, for other libraries' ops.
torch::CppFunction fallback_kernel();

}  // namespace foothill::aten
