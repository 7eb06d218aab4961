#pragma once

namespace foothill::runtime {

// Each hands one interface to PyTorch, for good. Loading the library registers nothing.
void install_guard();
void install_hooks();

}  // namespace foothill::runtime
