#pragma once

namespace foothill::runtime {

// Each hands one interface to PyTorch, for good. Loading the library registers nothing.
void install_guard();
void install_hooks();

void install_memory_observers();

}  // namespace foothill::runtime
