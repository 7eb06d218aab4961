#pragma once

#include <string_view>
#include <vector>

namespace foothill::torch_adapter {

/// The overloads of aten that the vendor has kernels for on this PyTorch but not on every one.
/// Each row holds several names, with white space between them.
std::vector<std::string_view> native_overloads_of_this_version();

}  // namespace foothill::torch_adapter
