#include "driver/cann/library.h"

#include <dlfcn.h>

#include <utility>

namespace foothill::driver {

Library::Library(std::string name)
    : name_(std::move(name)), handle_(dlopen(name_.c_str(), RTLD_LAZY | RTLD_LOCAL), dlclose) {
  if (!handle_) {
    throw MissingLibrary("cannot load " + name_ +
                         " from LD_LIBRARY_PATH or the system's library folders (" + dlerror() +
                         ")");
  }
}

void* Library::address(const char* symbol) const {
  void* found = dlsym(handle_.get(), symbol);
  if (found == nullptr) {
    throw MissingLibrary(name_ + " has no symbol " + symbol);
  }
  return found;
}

}  // namespace foothill::driver
