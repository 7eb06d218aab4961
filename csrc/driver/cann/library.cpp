#include "driver/cann/library.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>

namespace foothill::driver {
namespace {

std::string path_of(void* library) {
  link_map* entry = nullptr;
  return dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&entry)) == 0 ? entry->l_name : "?";
}

void append(std::string& list, const char* separator, const std::string& item) {
  list += (list.empty() ? "" : separator) + item;
}

}  // namespace

Library::Library(const std::vector<std::string>& names) {
  std::string sought;
  std::string reasons;
  for (const std::string& name : names) {
    if (void* part = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
      parts_.emplace_back(part, dlclose);
    } else {
      append(reasons, "; ", dlerror());
      append(sought, " or ", name);
    }
  }
  if (parts_.empty()) {
    const char* const path = std::getenv("LD_LIBRARY_PATH");
    throw MissingLibrary("cannot load " + sought + " from LD_LIBRARY_PATH (" +
                         (path == nullptr || *path == '\0' ? "empty" : path) +
                         ") or the system's library folders: " + reasons +
                         ". CANN's set_env.sh sets that path.");
  }
}

void* Library::address(const std::string& symbol) const {
  std::string searched;
  for (const auto& part : parts_) {
    if (void* found = dlsym(part.get(), symbol.c_str())) {
      return found;
    }
    append(searched, " or ", path_of(part.get()));
  }
  throw MissingLibrary("cannot find the symbol " + symbol + " in " + searched);
}

}  // namespace foothill::driver
