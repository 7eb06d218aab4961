#pragma once

#include <torch/library.h>

namespace foothill::ops {

/// A device kernel, for one op, that runs the CPU's kernel on aliases, unless a real card has a
/// kernel of its own for the call.
torch::CppFunction host_kernel();
c10::BoxedKernel boxed_host_kernel();

/// The same for whichever op calls it: a backend fallback.
torch::CppFunction host_fallback();

}  // namespace foothill::ops
